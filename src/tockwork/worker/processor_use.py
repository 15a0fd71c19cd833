"""Whose processes are computing, and how long one has waited to. Linux only."""

import os
from collections import Counter
from contextlib import suppress
from pathlib import Path

from tockwork.worker.process.process_tree import children_of

_JOB = b"TOCKWORK_JOB="


def computing_by_job() -> Counter[str]:
    """A command's environment names its job. Functions are counted under the empty name."""
    # This process's own children only start actions.
    pids = [pid for starter in children_of(os.getpid()) for pid in children_of(starter)]
    counts = Counter[str]()
    for pid in pids:
        pids += children_of(pid)
        with suppress(OSError):  # It has ended.
            threads = Path(f"/proc/{pid}/task").glob("*/stat")
            if any(one.read_bytes().rpartition(b") ")[2].startswith(b"R") for one in threads):
                variables = Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
                job = next((one for one in variables if one.startswith(_JOB)), _JOB)
                counts[os.fsdecode(job.removeprefix(_JOB))] += 1
    return counts


def seconds_starved(pid: int) -> float | None:
    """By how much its waits for a processor have exceeded its use of one. This grows only while it
    gets less than half of a core."""
    try:
        ran, waited, _ = map(int, Path(f"/proc/{pid}/schedstat").read_bytes().split())
    except (OSError, ValueError):
        return None
    return (waited - ran) / 1e9
