"""What was asked for runs once, whatever is repeated, held or renamed meanwhile."""

from collections import Counter, defaultdict

from tests.simulation.flow.model.history import jobs_during, stretches
from tests.simulation.model.history import NEVER
from tests.simulation.model.semaphores import was_asked_for_during


def _identity(request):
    return request["input"]["tag"] if "input" in request else request.get("key")


def a_repeated_request_starts_one_run(history):
    """A webhook's event too. A new job of the same name starts clean."""
    started = defaultdict(list)
    for run in history.runs.values():
        is_own = run.attempt == 1 and run["trigger"] != "parent"
        if is_own and (identity := _identity(history.request_of(run.created))):
            started[identity, run["life"]].append(run.id)
    yield from (f"{' and '.join(runs)} have one cause" for runs in started.values() if runs[1:])
    for request in history.requests.values():
        if _identity(request) and request.get("answer"):
            run = history.runs.get(request["answer"])
            if run is None or run.id not in started[_identity(request), run["life"]]:
                yield f"{request['answer']} was given as an answer, but is not that request's run"
            elif "input" in request and run.value("input") != request["input"]:
                yield f"{run.id} has another input than was sent"
            else:
                history.seen[f"repeated {request['what']}"] += (
                    run.created["step"] != request["step"]
                )


def nothing_starts_during_a_hold(history):
    for run in history.runs.values():
        for claim, write, _ in stretches(
            [(write, item.get("claim")) for write, item in run.states]
        ):
            for since, until in history.holds if claim else ():
                if since["index"] < write["began"] and write["index"] < until["index"]:
                    yield f"{run.id} started during a hold"


def what_was_held_is_not_skipped(history):
    for run in history.runs.values():
        for since, until in history.holds if not history.events["jump"] else ():
            stored = since["index"] < run.created["began"] <= run.created["index"] < until["began"]
            came = (
                since["at"] + 2 * history.skew
                < run["readyAt"]
                < until["beganAt"] - 2 * history.skew
            )
            if stored and came:
                history.seen[f"held {run['trigger']}"] += 1
                if run["reason"] in ("overlap", "minDelay"):
                    yield f"{run.id} came during a hold, and was skipped for {run['reason']}"


def what_was_held_runs_oldest_first(history):
    """For a job that runs one at a time. Nothing newer goes first, whether it was held or not."""
    for runs in history.by_key.values():
        parked = {run: _held_from(run) for run in runs if run.started is not NEVER}
        for older, since in parked.items():
            for run in parked if since["index"] < older.started["index"] else ():
                let_in = next((write for write, item in run.states if "holdsGate" in item), NEVER)
                if (
                    run.id.split(".", 1)[1] <= older.id.split(".", 1)[1]
                    or since["index"] >= let_in["began"]
                    or let_in is NEVER
                    or run.state_at(let_in["index"] + 1).get("per") != run["per"]
                ):
                    continue
                versions = run.incarnation.during(
                    since, max(let_in, since, key=lambda one: one["index"])
                )
                if (
                    all(_is_serial(one, older, run) for one in versions)
                    and len({one.job.get("per") for one in versions}) == 1
                ):
                    history.seen["held runs kept their order"] += 1
                    if run.started["index"] < older.started["index"] and not history.events["jump"]:
                        yield f"{run.id} ran before {older.id}, which had been held"


def _held_from(run):
    held = (write for write, item in run.states if item.get("parked", [""])[0] == "hold-queue")
    first = next(held, NEVER)
    return first if run.state_at(first["index"] + 1).get("per") == run["per"] else NEVER


def _is_serial(version, *runs):
    job = version.job
    if "minDelay" in job and "overlap" not in job and not any(run["runNow"] for run in runs):
        return version.active
    return version.active and job.keys() & {"overlap", "remember"} and "concurrency" not in job


def no_run_is_dropped(history):
    """Neither a limit nor a rename is a cause."""
    for run in history.runs.values():
        if run.ended is NEVER:
            continue
        jobs, reason = jobs_during(run, run.ended), run["reason"]
        causes = {
            "deleted": run.incarnation.deletion["index"] < run.ended["index"],
            "overlap": any(job.get("overlap") == "skip" or "minDelay" in job for job in jobs),
            "minDelay": any("minDelay" in job for job in jobs),
            "debounce": any("debounce" in job for job in jobs),
            "disabled": not all(one.active for one in run.incarnation.during(run.ended)),
            "missed": not any(
                "parked" in item and item["parked"][0].startswith("limit") for _, item in run.states
            ),
        }
        if not causes.get(reason, True):
            yield f"{run.id} was {run['status']} ({reason}) without cause"


def a_pause_holds_back_earlier_requests(history):
    for run in history.runs.values():
        if run.started is not NEVER and not any(
            version.active or (run["runNow"] and was_asked_for_during(run, version))
            for version in run.incarnation.during(run.started)
        ):
            yield f"{run.id} started while its job was switched off"


def a_rename_keeps_the_job(history):
    for _, old, new in history.renames:
        if any(
            old.get(name) != new.get(name) for name in ("paused", "createdAt", "hookGeneration")
        ):
            yield f"{new['name']} is not as {old['name']} was"


def a_child_follows_each_success_once(history):
    """Whichever of the two is renamed meanwhile. The family `d` follows the family `a`."""
    parents, children = (
        [one for one in history.incarnations.values() if one.name[0] == family] for family in "ad"
    )
    if len(parents) != 1 or len(children) != 1 or history.events["jump"]:
        return
    firsts = (run for run in children[0].runs if run.attempt == 1 and not run["rerunOf"])
    followed = Counter(run["parentRun"] for run in firsts)
    for run in parents[0].runs if children[0].deletion is NEVER else ():
        if run["status"] == "succeeded" and not run["unnoticed"]:
            history.seen["a renamed job's child"] += bool(run["renamedFrom"])
            if followed[run.id] != (0 if run.was_rerun_before_its_children else 1):
                yield f"{run.id} has {followed[run.id]} children"


RULES = [
    a_child_follows_each_success_once,
    a_repeated_request_starts_one_run,
    nothing_starts_during_a_hold,
    what_was_held_is_not_skipped,
    what_was_held_runs_oldest_first,
    no_run_is_dropped,
    a_pause_holds_back_earlier_requests,
    a_rename_keeps_the_job,
]
