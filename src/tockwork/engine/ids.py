"""Run ids: `JOB.TIME.TAIL`. They are derived from their cause, so every step may be repeated."""

import re
from functools import lru_cache
from hashlib import blake2b

from tockwork.engine.records import SPREAD, Cursor, Key, KeyedSchedule, SlotRange, name_at, scope_of
from tockwork.schedule.instants import from_iso, to_iso
from tockwork.schedule.timetable import Slot

_RUN_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}\.[0-9]{8}T[0-9]{9}\.[0-9a-f]{1,40}k?")
_PUNCTUATION = str.maketrans("", "", "-:.Z")


def digest(*parts: object, size: int = 5) -> str:
    text = "\0".join(map(str, parts))
    return blake2b(text.encode(errors="surrogatepass"), digest_size=size).hexdigest()


@lru_cache(maxsize=4096)
def stamp(instant: int) -> str:
    """`20270102T090000000`"""
    return to_iso(instant).translate(_PUNCTUATION)


@lru_cache(maxsize=4096)
def _unstamp(text: str) -> int:
    return from_iso(f"{text[:15]}.{text[15:]}Z")


def run_id(job: str, at: int, tail: str) -> str:
    return f"{job}.{stamp(at)}.{tail}"


def numbered(tail: str, position: int) -> str:
    """Runs that are made together sort, and so leave a wait queue, in the order given."""
    return f"{tail}{position:05}"


def unnumbered(numbered_tail: str) -> tuple[str, int]:
    return numbered_tail[:-5], int(numbered_tail[-5:])


def slot_run_id(of: Cursor | SlotRange, slot: Slot) -> str:
    job = name_at(of.former_names, of.job, slot.at)
    return run_id(job, slot.at, slot_tail(of.schedule, of.incarnation, slot.point))


def slot_tail(schedule: KeyedSchedule | None, incarnation: str, *parts: object) -> str:
    """A million run-time schedules may share one instant, so theirs are longer. They begin as
    their keys' entries in an index do, so that a burst goes through that index in order."""
    if schedule is None:
        return digest(incarnation, *parts)
    scope = scope_of(incarnation, schedule.key)
    return f"{scope[:8]}{digest(scope, *parts, size=6)}{SPREAD}"


def is_run_id(text: str) -> bool:
    return _RUN_ID.fullmatch(text) is not None


def is_run_key(key: Key) -> bool:
    return key[0].startswith("runs#")


def job_of(key: Key) -> str:
    return key[0].partition("#")[2]


def id_of(key: Key) -> str:
    return f"{job_of(key)}.{key[1]}"


def time_of(key: Key) -> int:
    return _unstamp(key[1][:18])
