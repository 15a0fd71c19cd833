"""Shared limits and each key's concurrency hold, and those who wait take turns."""

from collections import Counter, defaultdict
from itertools import pairwise
from typing import NamedTuple

from tests.simulation.flow.model.history import jobs_during, keyed_late, stretches
from tests.simulation.model.history import NEVER, Run

_QUEUE = "limit-queue#"


class Stint(NamedTuple):
    """A run is in flight under its limits from one write to another."""

    run: Run
    opened: dict
    closed: dict
    admitted: dict
    """The write that let it past the limits."""

    def is_under(self, name, since, until):
        jobs = jobs_during(self.run, self.admitted, self.opened)
        named = all(name in job.get("limits", ()) for job in jobs)
        return (
            named
            and since["index"] < self.admitted["index"] <= self.opened["index"] < until["index"]
        )


def _stints(history):
    for run in history.runs.values():
        flying = [(write, "claim" in item or "repeatable" in item) for write, item in run.states]
        flying = [(w, is_on and w["index"] < run.ended["index"]) for w, is_on in flying]
        waits = run.incarnation.versions[0].job["action"]["kind"] == "wait"
        for is_on, opened, closed in stretches(flying):
            if is_on:
                is_first = opened["index"] <= run.started["index"]
                yield Stint(run, opened, closed, opened if waits or is_first else run.started)


def _declared(history):
    """Each limit's rule, with the writes that began and ended it."""
    writes = defaultdict(list)
    for write, item in history.writes["limit"]:
        writes[item["name"]].append((write, (item.get("rate"), item.get("concurrency"))))
    for name, rules in writes.items():
        for (rate, most), since, until in stretches(rules):
            yield name, rate, most, since, until


def _rules(history):
    """Each limit's rule, and the stints that began while it stood."""
    stints = sorted(_stints(history), key=lambda one: one.opened["index"])
    for name, rate, most, since, until in _declared(history):
        yield name, rate, most, [one for one in stints if one.is_under(name, since, until)]


def _met_by_edits(history):
    """Each stint that an edit of its job must count at once, with the job before and after. That
    is one which was executing before the edit began, unless it is among too many others."""
    for stint in _stints(history):
        run = stint.run
        for old, new in pairwise(run.incarnation.versions):
            edit = new.write
            if not stint.opened["index"] < edit["began"] <= edit["index"] < stint.closed["index"]:
                continue
            others = [one for one in run.incarnation.runs if one.created["index"] < edit["index"]]
            unended = sum(one.ended["index"] > edit["began"] for one in others)
            was_renamed = any(one["life"] == run["life"] for _, one, _ in history.renames)
            is_plain = len(others) <= 50 and unended <= 10 and not was_renamed
            if is_plain and "claim" in run.state_at(edit["index"]):
                yield stint, edit, old.job, new.job


def _moment(history, stint):
    """The earliest and the latest that its start can have been decided."""
    if stint.opened is stint.run.started:
        return stint.run["startedAt"] - history.skew, stint.run["startedAt"] + history.skew
    return stint.opened["beganAt"], stint.opened["at"]


def no_window_exceeds_a_rate(history):
    begun = Counter(start["run"] for start in history.events["start"])
    jumps = [jump["index"] for jump in history.events["jump"]]
    for name, rate, _, stints in _rules(history):
        starts = [
            one
            for one in stints
            # A claim that was taken back is no start.
            if rate and one.admitted is one.opened and begun[one.run.id]
            if one.opened["index"] >= one.run.started["index"] and not _taken_back(history, one)
        ]
        for at in range(len(starts) - rate["starts"]) if rate else ():
            some = starts[at : at + rate["starts"] + 1]
            if any(some[0].opened["index"] < jump < some[-1].opened["index"] for jump in jumps):
                continue
            moments = [_moment(history, one) for one in some]
            length = max(last for _, last in moments) - min(first for first, _ in moments)
            history.seen["a rate was reached"] += length < 1.5 * rate["window"]
            if length + 2 * history.skew < rate["window"]:
                yield f"{some[-1].run.id} is one start too many for {name}"


def _taken_back(history, stint):
    return not any(
        start["run"] == stint.run.id
        and stint.opened["index"] < start["index"] < stint.closed["index"]
        for start in history.events["start"]
    )


def no_limit_exceeds_its_concurrency(history):
    met, every = list(_met_by_edits(history)), list(_stints(history))
    for name, _, most, since, until in _declared(history):
        stints = [one for one in every if most and one.is_under(name, since, until)]
        counted = [(one, one.opened) for one in stints]
        counted += [
            (one, edit)
            for one, edit, old, new in met
            if name in set(new.get("limits", ())) - set(old.get("limits", ()))
            if most and since["index"] < edit["began"]
        ]
        history.seen["a new limit met a run in flight"] += len(counted) - len(stints)
        for stint in stints:
            index = stint.opened["index"]
            beside = len(
                {one.run for one, start in counted if start["index"] < index < one.closed["index"]}
            )
            history.seen["a limit was full"] += beside + 1 == most
            if beside >= most:
                yield f"{stint.run.id} started beside {beside} others under {name}"


def _places(run):
    """The most that its job allowed for one key while it was let in. None: any number."""
    admitted = [write for write, item in run.states if "holdsGate" in item]
    first = min([*admitted[:1], run.started], key=lambda write: write["index"])
    jobs = jobs_during(run, first, run.started)
    if all(job.keys() & {"overlap", "remember"} for job in jobs):
        return max(job.get("concurrency", 1) for job in jobs)
    return None


def no_key_exceeds_its_concurrency(history):
    for (_, key), runs in history.by_key.items():
        joined = {run: keyed_late(run) for run in runs if keyed_late(run)}
        joined = {run: at for run, at in joined.items() if run.started["index"] < at["index"]}
        limited = [run for run in runs if run.started is not NEVER and _places(run)]
        limited = [run for run in limited if run not in joined]
        for run in limited:
            index = run.started["index"]
            beside = sum(one.started["index"] < index < one.ended["index"] for one in limited)
            # One that got its key as it ran cannot take a place back from a run that had one.
            placed = [write for write, item in run.states if {"holdsGate", "per"} <= item.keys()]
            beside += sum(
                at["index"] < [*placed, run.started][0]["index"] and index < one.ended["index"]
                for one, at in joined.items()
            )
            history.seen["waited for its key"] += bool(key) and len(run.states) > 4
            if beside >= _places(run):
                yield f"{run.id} started beside {beside} others with the key {key}"


def runs_have_their_keys(history):
    for run in history.runs.values():
        if run.started is NEVER or run.attempt > 1 or run["rerunOf"]:
            continue
        keys = {
            None: run["schedule"],
            "$run.trigger": run["trigger"],
            "$input.customer": (run.value("input") or {}).get("customer"),
        }
        late = keyed_late(run)
        jobs = jobs_during(run, late) if late else jobs_during(run, run.created, run.started)
        if run["per"] not in [keys[job.get("per")] for job in jobs]:
            yield f"{run.id} has the key {run['per']}"
    for stint, edit, old, new in _met_by_edits(history):
        if "per" in new.keys() - old.keys() and new.keys() & {"overlap", "remember", "minDelay"}:
            history.seen["a new per met a run in flight"] += 1
            has_a_key = new["per"] == "$run.trigger" or stint.run.value("input")
            if has_a_key and "per" not in stint.run.state_at(edit["index"] + 1):
                yield f"{stint.run.id} was in flight, and got no key from a new per"


class Wait(NamedTuple):
    run: Run
    limit: str
    job: str
    key: tuple
    opened: dict
    closed: dict
    called: bool


def _waits(history):
    for run in history.runs.values():
        places = [(write, item.get("parked")) for write, item in run.states]
        for place, opened, closed in stretches(places):
            if place and place[0].startswith(_QUEUE):
                limit = place[0].removeprefix(_QUEUE)
                called = limit in run.state_at(closed["index"] + 1).get("calls", ())
                item = run.state_at(opened["index"] + 1)
                key = item["life"], item.get("per")
                yield Wait(run, limit, item["job"], key, opened, closed, called)


def _needs_two(wait):
    """Its job's runs are passed over at one limit while one of them waits for the other."""
    return any(len(one.job.get("limits", ())) > 1 for one in wait.run.incarnation.versions)


def no_key_starves(history):
    """While a run waits for a limit, no other job or key gets ahead of its own by several turns."""
    waits = list(_waits(history))
    history.seen["waited for a limit"] += len(waits)
    for wait in waits:
        turns = [
            one
            for one in waits
            if one.called and one.limit == wait.limit
            if wait.opened["index"]
            < one.closed["began"]
            <= one.closed["index"]
            < wait.closed["index"]
        ]
        jobs = Counter(one.job for one in turns)
        keys = Counter(one.key for one in turns if one.job == wait.job)
        history.seen["keys took turns"] += len(keys) > 1
        if max(jobs.values(), default=0) > jobs[wait.job] + 2 and not _needs_two(wait):
            yield f"{wait.run.id} waited while another job had turn after turn"
        if max(keys.values(), default=0) > keys[wait.key] + 2:
            yield f"{wait.run.id} waited while another key had turn after turn"


def no_run_jumps_a_limit_s_queue(history):
    waits = list(_waits(history))
    waited = {wait.run for wait in waits}
    for name, _, _, stints in _rules(history):
        for run, opened, _, admitted in stints:
            if run in waited or admitted is not opened:
                continue
            # A request may be given its turn as it is stored.
            before = run.state_at(opened["index"]) or {}
            turn = run.created if name in before.get("calls", ()) else opened
            for wait in waits:
                there = wait.opened["index"] < turn["began"] <= turn["index"] < wait.closed["index"]
                if there and wait.limit == name and not _needs_two(wait):
                    yield f"{run.id} went past {wait.run.id}"


RULES = [
    no_window_exceeds_a_rate,
    no_limit_exceeds_its_concurrency,
    no_key_exceeds_its_concurrency,
    runs_have_their_keys,
    no_key_starves,
    no_run_jumps_a_limit_s_queue,
]
