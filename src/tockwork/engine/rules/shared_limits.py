"""How much room a shared limit has, and when it will have more.

A rate is kept as the times from which its recent starts count. What the rate protects sees a run's
request some time after the start, and much later if the run needs a new process. So a start counts
from the end of its run, unless that is far off.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice, repeat, takewhile

from tockwork.engine.changes import SKEW, Change
from tockwork.engine.records import Limit, Run
from tockwork.schedule.instants import MINUTE, NEVER, SECOND

MOST_CALLS = 40
"""One transaction makes them all."""

_COLD_START = 2 * SECOND
"""The longest that a start waits for its run to end."""
_WARM_START_PERCENT = 7
"""The same, as a share of the window, for a job whose runs are known to last longer than that."""
_TIMES_KEPT = 100
"""Times are rounded up, so that a window holds no more different ones than this."""
_CALLED_AHEAD = 3 * SECOND
"""On AWS a call takes a while to reach its run."""
_CALL_KEPT = 30 * SECOND
_JOBS_REMEMBERED = 50


def forget_the_past(limit: Limit, now: int) -> None:
    window = limit.rate.window if limit.rate else 0
    if not limit.starts or limit.starts[-1][0] + window + MINUTE < now:
        limit.slow_jobs = ()  # Their processes may have gone meanwhile.
    latest = _rounded(limit, now + _COLD_START + SKEW)  # Passed only if the clock was set back.
    limit.starts = tuple((min(at, latest), n) for at, n in limit.starts if at + window >= now)
    limit.calls = tuple(call for call in limit.calls if call[1] > now)


def admits(limit: Limit, run: Run) -> bool:
    room = min(_places(limit), _rate(limit) - sum(count for _, count in limit.starts))
    if limit.name in run.calls:
        return room > 0
    return room > len(limit.calls) and not limit.waiting


def scarcest_first(limits: Iterable[Limit]) -> list[Limit]:
    """Every run takes its turns in this order, so no two can wait for each other."""

    def scarcity(limit: Limit) -> tuple[float, int, str]:
        rate = limit.rate.starts / limit.rate.window if limit.rate else NEVER
        return rate, limit.concurrency or NEVER, limit.name

    return sorted(limits, key=scarcity)


def take(change: Change, limit: Limit, run: Run, now: int) -> None:
    counted_from = 0
    if limit.concurrency:
        limit.holders += (run.id,)
    if limit.rate:
        slow_from = dict(limit.slow_jobs).get(run.job, now + _COLD_START)
        _note_pace(limit, run.job, slow_from)
        counted_from = _rounded(limit, now + (_warm(limit) if slow_from <= now else _COLD_START))
        _count(limit, add=counted_from)
    run.limits += ((limit.name, counted_from),)
    drop_call(change, limit, run, now)


def release(change: Change, limits: Iterable[Limit], run: Run, now: int) -> None:
    """Gives back all that the run has of these limits."""
    taken, run.limits = dict(run.limits), ()
    for limit in limits:
        if limit.name in taken:
            before = limit.holders, limit.starts, limit.slow_jobs
            limit.holders = tuple(holder for holder in limit.holders if holder != run.id)
            if limit.rate:
                _note_end(limit, run, taken[limit.name], now)
            if (limit.holders, limit.starts, limit.slow_jobs) != before:
                write(change, limit, now)
        if limit.name in run.calls:
            drop_call(change, limit, run, now)


def call(limit: Limit, run: Run, at: int) -> None:
    limit.calls += ((run.id, at + _CALL_KEPT),)
    run.calls += (limit.name,)


def keep_call(change: Change, limit: Limit, run: Run, now: int) -> None:
    """While the run waits for its turn at another limit."""
    if (run.id, NEVER) not in limit.calls:
        limit.calls = (*(one for one in limit.calls if one[0] != run.id), (run.id, NEVER))
        write(change, limit, now)


def drop_call(change: Change, limit: Limit, run: Run, now: int) -> None:
    run.calls = tuple(name for name in run.calls if name != limit.name)
    limit.calls = tuple(one for one in limit.calls if one[0] != run.id)
    write(change, limit, now)


def openings(limit: Limit, now: int) -> list[int]:
    """The times for which waiting runs can be called now."""
    return [at for _, at in takewhile(lambda one: one[0] <= now, _uncalled(limit, now))]


def write(change: Change, limit: Limit, now: int) -> None:
    """Adds the limit to the change, due when it may next have room for a run that waits."""
    limit.due_at = None
    if limit.waiting:
        times = [until for _, until in limit.calls if until != NEVER]
        times += [max(now, known_at) for known_at, _ in islice(_uncalled(limit, now), 1)]
        limit.due_at = min(times, default=None)
    if all(item is not limit for item in change.puts):
        change.puts.append(limit)


def _uncalled(limit: Limit, now: int) -> Iterator[tuple[int, int]]:
    """For each further start: from when a run can be called for it, and when that may start."""

    def frees() -> Iterator[tuple[int, int]]:
        yield from repeat((now, now), max(0, spare))
        for at, count in limit.starts if limit.rate else ():
            free_at = at + (limit.rate.window if limit.rate else 0) + 1
            yield from repeat((max(at, free_at - _CALLED_AHEAD), free_at), count)

    spare = _rate(limit) - sum(count for _, count in limit.starts)
    excess = max(0, -spare)  # The rate has been lowered.
    most = max(0, min(_places(limit), MOST_CALLS))
    return islice(frees(), excess + len(limit.calls), excess + most)


def _places(limit: Limit) -> int:
    if limit.concurrency:
        return limit.concurrency - len(limit.holders)
    # Jobs are saved before the settings, so a limit may be asked for before it is declared.
    return NEVER if limit.rate else 0


def _rate(limit: Limit) -> int:
    return limit.rate.starts if limit.rate else NEVER


def _note_end(limit: Limit, run: Run, counted_from: int, now: int) -> None:
    if (ended_at := _rounded(limit, now)) < counted_from and counted_from in dict(limit.starts):
        _count(limit, add=ended_at, remove=counted_from)
    was_quick = now - (run.started_at or now) <= _warm(limit)
    slow_from = min(dict(limit.slow_jobs).get(run.job, now), now)
    _note_pace(limit, run.job, None if was_quick else slow_from)


def _note_pace(limit: Limit, job: str, slow_from: int | None) -> None:
    jobs = dict(limit.slow_jobs) | {job: slow_from}
    limit.slow_jobs = tuple((one, at) for one, at in jobs.items() if at)[-_JOBS_REMEMBERED:]


def _count(limit: Limit, add: int, remove: int | None = None) -> None:
    counts = Counter[int]()
    for at, count in (*limit.starts, (add, 1), *([(remove, -1)] if remove else [])):
        counts[at] += count
    limit.starts = tuple(sorted((+counts).items()))


def _warm(limit: Limit) -> int:
    return min(_COLD_START, (limit.rate.window if limit.rate else 0) * _WARM_START_PERCENT // 100)


def _rounded(limit: Limit, at: int) -> int:
    step = max(1, (limit.rate.window if limit.rate else 0) // _TIMES_KEPT)
    return -(-at // step) * step
