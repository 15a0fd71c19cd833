"""How long a server asks to be left alone."""

import math
import re
import time
from collections.abc import Mapping

from tockwork.schedule.instants import DAY, SECOND

LONGEST_WAIT = 31 * DAY
"""Quotas are monthly at most, so a longer wait is the server's mistake."""

# Shopify sends `2.0`, and a header that was sent twice arrives joined by a comma.
_SECONDS = re.compile(r"([0-9]+(?:\.[0-9]+)?)\s*(?:,|$)")


def retry_after(headers: Mapping[str, str]) -> int:
    """An answer's `Retry-After` in milliseconds, or 0. Header names are in lower case."""
    asked = headers.get("retry-after", "").strip()
    if given := _SECONDS.match(asked):
        seconds = float(given[1])
    elif asked and (until := _instant(asked)):
        # The date is by the server's clock, which may differ from ours.
        seconds = until - (_instant(headers.get("date", "")) or time.time())
    else:
        return 0
    return math.ceil(min(max(seconds, 0) * SECOND, LONGEST_WAIT))


def _instant(date: str) -> int | None:
    from email.utils import mktime_tz, parsedate_tz

    try:
        parts = parsedate_tz(date)
        return mktime_tz(parts) if parts else None
    except (ValueError, OverflowError):
        return None
