"""Where the engine runs. A back end supplies storage, a queue and a clock, and has no rules."""

import time


def wall_clock() -> int:
    return time.time_ns() // 1_000_000
