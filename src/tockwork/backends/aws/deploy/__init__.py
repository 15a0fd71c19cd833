"""Builds the stack's code and deploys `template.yaml`. Runs on the user's machine."""
