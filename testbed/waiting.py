"""Waiting for a real process or thread to get somewhere."""

import time


def eventually(condition, seconds=120, *, what="a condition", sleep=time.sleep):
    """Gives the condition's first true value. The longer that takes, the less often it asks."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < seconds, f"gave up waiting for {what}"
        sleep(min(max(waited / 20, 0.02), 0.25))
    return value
