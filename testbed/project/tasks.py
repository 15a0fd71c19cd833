"""Functions for the stack tests' jobs. The emulator runs them on this machine."""

import os
import time
from pathlib import Path


def echo(ctx, value=None):
    print(f"{ctx.job} ran")
    return value


def mark(ctx, path, seconds=0):
    """Leaves one line for each execution, which no record can misreport."""
    with Path(path).open("a") as marks:
        print(ctx.run_id, file=marks)
    time.sleep(seconds)


def hang_once(ctx, path):
    """The first attempt says which process it is, and waits to be killed."""
    mark(ctx, path)
    if ctx.attempt == 1:
        Path(f"{path}.pid").write_text(str(os.getpid()))
        time.sleep(600)
