"""The child processes in which commands and Python functions run."""
