"""Every size, depth and count that a user or a caller controls has its limit here."""

KB = 1024
MB = 1024 * KB

DATA_BYTES = 4 * MB
"""A run's input, or its output, as JSON."""
DATA_NESTING = 400
"""Data so deep always works. Deeper data is refused, or fails its run, where Python gives up."""
INLINE_BYTES = 4 * KB
"""Data below this size is kept in the run's record, and appears in lists of runs."""
LOG_BYTES = 1 * MB
ERROR_CHARACTERS = 2000

HEAD_BYTES = 64 * KB
"""A request's headers, at the local server."""

DEFINITION_BYTES = 128 * KB
"""A job is stored twice in one 400 KB item: as written and as compiled."""
JOB_FILE_BYTES = 64 * MB
EXPANDED_FILE_BYTES = 256 * MB
"""A job file with its aliases, defaults and vars filled in."""
NESTING = 64
"""Lists and mappings inside each other, in a job file or a definition."""
STEPS = 100
SCHEDULE_POINTS = 500
RETRIES = 100
TAGS = 50
PARENTS = 40
"""A job and all its old and new parents are written in one transaction of 100 items."""
RELINKED_BYTES = 3 * MB
"""The parents that one edit adds or removes, as stored. That transaction holds 4 MB."""
CHILDREN = 1000
CONCURRENCY = 500
CHAIN_DEPTH = 1000
FOR_EACH_ITEMS = 10_000
BACKFILL_SLOTS = 100_000
SIMULATED_RUNS = 200_000
NOTICE_RECIPIENTS = 20
NOTICE_LOG_BYTES = 2 * KB
"""The end of the log, in a notice of a failure."""
NOTICE_OUTPUT_BYTES = 64 * KB
"""The same, for a job that sends notices on `output`."""
EVENTS_PER_POLL = 1000

RATE = 1_000_000
"""Starts in one window of a shared limit."""
LIMITS_OF_A_JOB = 5
KEY_CHARACTERS = 1000
"""Of a `per` key, a reminder's key or a run-time schedule's key."""
SCHEDULE_INPUT_BYTES = 16 * KB
"""The tick reads it, and copies it into each run."""
