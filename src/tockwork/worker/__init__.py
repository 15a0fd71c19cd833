"""Executes runs, polls and notices. Start at `driver`."""
