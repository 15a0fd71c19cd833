"""`$previous` is the last success, as the table in docs/flow-control.md has it."""

import json
from collections import defaultdict

from tests.simulation.model.history import NEVER


def _named(output):
    return output and output["run"]


def _before(history, run):
    """The attempt that it retries, or else the run that it reruns."""
    if run.attempt == 1:
        return history.runs.get(run["rerunOf"])
    return next(one for one in run.incarnation.runs if one["nextAttempt"] == run.id)


def _earlier(history, run):
    """For a rerun, or its retry: the runs of the same work from before it was asked for."""
    if not run["rerunOf"]:
        return []
    while run.attempt > 1:
        run = _before(history, run)
    # One of them may start while the request is under way, which may or may not see that.
    first, asked = _first(history, run), run.created["began" if run["fixesFailure"] else "index"]
    # Not only its own job's: the first may belong to a deleted job of the same name.
    older = (one for one in history.runs.values() if one.created["index"] < asked)
    same = [one for one in older if _first(history, one) is first]
    return [(one, one.claimed["index"] < asked, one.ended["index"] < asked) for one in same]


def _first(history, run):
    earlier = _before(history, run)
    return _first(history, earlier) if earlier else run


def _repeated(history, run):
    """The run whose work it does again: one that had succeeded, or still might."""
    done = [
        one
        for one, began, ended in _earlier(history, run)
        if began and one.started is not NEVER and (not ended or one["status"] == "succeeded")
    ]
    return max(done, key=lambda one: one.created["index"], default=None)


def _fixes_failure(history, run):
    tried = (
        one.started is not NEVER or one["status"] == "failed"
        for one, _, ended in _earlier(history, run)
        if ended
    )
    is_a_request = _first(history, run)["trigger"] != "schedule"
    return (any(tried) or is_a_request) and not _repeated(history, run)


def _reader(history, run):
    """The run that first read the `$previous` that this one is to get."""
    earlier = _repeated(history, run)
    return _reader(history, earlier) if earlier else run


def _key_at_start(run):
    return run.state_at(run.started["index"] + 1).get("per")


def _is_remembered(run):
    return run["status"] == "succeeded" and run["per"] == _key_at_start(run)


def previous_is_the_last_success(history):
    given = {start["run"]: start["data"].get("previous") for start in history.events["start"]}
    # One that got its key after it had started is given the job's `$previous`, and moves none.
    by_key = defaultdict(list)
    for run in history.runs.values():
        by_key[run["life"], _key_at_start(run)].append(run)
    for runs in by_key.values():
        if not runs[0].incarnation.versions[0].job.get("remember"):
            continue
        started = [run for run in runs if run.started is not NEVER]
        moments = [(run.started["index"], run) for run in started]
        moments += [(run.ended["index"], run) for run in started if _is_remembered(run)]
        last, depths, newest_slot, its_schedule = None, {None: 0}, 0, None
        for index, run in sorted(moments, key=lambda moment: moment[0]):
            reader, got = _reader(history, run), _named(run.value("previous"))
            if run.incarnation.deletion["index"] < index:
                break
            if index == run.started["index"]:
                expected = last and last.id if reader is run else _named(reader.value("previous"))
                history.seen["$previous was handed on"] += bool(got)
                history.seen["a rerun got its first $previous"] += reader is not run
                if run.id in given:
                    got = _named(json.loads(given[run.id] or "null"))
                if got != expected:
                    yield f"{run.id} was given the output of {got}, and not of {expected}"
            elif run["trigger"] == "schedule":
                is_ahead = newest_slot > run.ended["at"] + history.skew  # The clock was set back.
                if run["scheduledFor"] >= newest_slot or is_ahead:
                    newest_slot, its_schedule = run["scheduledFor"], run["schedule"]
                elif run.attempt == 1 and (run["series"] or run["schedule"] == its_schedule):
                    history.seen["a slot was overtaken"] += 1
                    continue
                last, depths[run.id] = run, depths.get(got, 0) + 1
            elif not run["backfill"] and run["trigger"] != "backfill":
                same = last and _reader(history, last) is reader
                newest = same or depths.get(got) == depths[last and last.id]
                older = last and run["rerunOf"] and run["scheduledFor"] < last["scheduledFor"]
                is_new = not run["rerunOf"] or _fixes_failure(history, run)
                history.seen["a rerun made a failure good"] += is_new and bool(run["rerunOf"])
                if is_new or (newest and not older):
                    last, depths[run.id] = run, depths.get(got, 0) + 1


RULES = [previous_is_the_last_success]
