"""What jobs would do over a period: the real engine on a virtual clock, executing nothing."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from tockwork import actions, limits
from tockwork.actions.attempt import USUAL_ANSWER_TIMEOUT, Attempt, Finished, Outcome, Suspended
from tockwork.api import schemas
from tockwork.api.presenting import run_json
from tockwork.backends.memory.backend import MemoryBackend
from tockwork.engine.commands import catalog, deliveries, followups
from tockwork.engine.commands.dispatch import Task
from tockwork.engine.commands.settle import Claim
from tockwork.engine.records import Item, Notice, Run
from tockwork.errors import TockworkError, TooLarge
from tockwork.jobs.ancestry import PERIODS
from tockwork.jobs.spec import Draft, Spec
from tockwork.parsing.spelling import suggestion_or_choices
from tockwork.schedule.timetable import count_slots, saved_at
from tockwork.worker.driver import Begin

_PROGRESS_STEPS = 200


@dataclass(frozen=True)
class Choices:
    """What only executing could tell, by job."""

    failing: Collection[str] = ()
    branches: Mapping[str, str] = field(default_factory=dict)
    items: Mapping[str, int] = field(default_factory=dict)
    """The length of a `forEach` list."""
    durations: Mapping[str, int] = field(default_factory=dict)


class Simulation(NamedTuple):
    runs: list[schemas.Run]
    """Oldest first. One that had not ended when the period did is `queued` or `running`."""
    notices: Counter[str]
    """How many would be sent, by job."""


def simulate(
    drafts: Sequence[Draft],
    first_at: int,
    last_at: int,
    choices: Choices,
    on_progress: Callable[[float], None] = lambda fraction: None,
) -> Simulation:
    """As if the jobs were saved just before `first_at`. Both ends of the period count."""
    if first_at > last_at:
        raise TockworkError("the start of the period is later than its end")
    specs = {draft.name: draft.spec for draft in drafts}
    _check(choices, specs)
    saved = first_at - 1
    slots = (
        count_slots(saved_at(spec.timetable, saved), saved, last_at)
        for spec in specs.values()
        if spec.enabled
    )
    if sum(slots) > limits.SIMULATED_RUNS:
        raise _too_many()

    runtime = _SimulatedRuntime(specs, choices, saved)
    catalog.apply(runtime.backend.engine, [_offline(draft, choices) for draft in drafts])
    for step in range(1, _PROGRESS_STEPS + 1):
        runtime.backend.run_until(saved + (last_at - saved) * step // _PROGRESS_STEPS)
        on_progress(step / _PROGRESS_STEPS)
    runs = [run for run in runtime.runs.values() if run.ready_at <= last_at]
    runs.sort(key=lambda run: run.started_at or run.ready_at)
    return Simulation([run_json(runtime.backend.engine, run) for run in runs], runtime.notices)


def branches_of(spec: Spec) -> list[str]:
    """Of the job's last switch, starting with the one taken when none is chosen."""
    return next(filter(None, map(actions.branches, reversed(spec.steps))), [])


def fans_out(spec: Spec) -> bool:
    return any(edge.for_each for edge in spec.edges)


class _SimulatedRuntime:
    def __init__(self, specs: Mapping[str, Spec], choices: Choices, now: int) -> None:
        self.choices = choices
        self.branches = {name: next(iter(branches_of(one)), None) for name, one in specs.items()}
        self.branches.update(choices.branches)
        self.runs: dict[str, Run] = {}
        self.notices: Counter[str] = Counter()
        self.backend = MemoryBackend(now, self, self._stored)

    def _stored(self, items: list[Item]) -> None:
        self.runs.update((item.id, item) for item in items if isinstance(item, Run))

    async def execute(self, claim: Claim, begin: Begin) -> Outcome:
        if len(self.runs) > limits.SIMULATED_RUNS:
            raise _too_many()
        return self._outcome(claim.attempt)

    async def perform(self, task: Task) -> None:
        if isinstance(task, Run):
            followups.follow_up(self.backend.engine, task)
            return
        assert isinstance(task, Notice), "no job has a trigger here"
        self.notices[task.job] += 1
        deliveries.finish(self.backend.engine, task, None)

    def stop(self, run_id: str, status: str) -> None:
        """An attempt here ends as soon as it begins."""

    def _outcome(self, attempt: Attempt) -> Outcome:
        work = self.choices.durations.get(attempt.job, 0)
        allowed, pauses = attempt.timeout, 0
        for step in attempt.steps:
            allowed += step["until"]["timeout"] if "until" in step else 0
            if pause := actions.kind(step["kind"]).pause:
                pauses += pause(step, attempt.started_at + pauses, attempt.zone)
            if actions.takes_answer(step):
                allowed += step.get("timeout", USUAL_ANSWER_TIMEOUT)
        if (work or pauses) and "progress" not in attempt.data:
            return Suspended(min(work, allowed) + pauses, progress="null", repeatable=False)
        if work > allowed:
            return Finished("timedOut", error="past its timeout")
        if attempt.job in self.choices.failing:
            return Finished("failed", error="a simulated failure")
        return Finished("succeeded", branch=self.branches[attempt.job])


def _offline(draft: Draft, choices: Choices) -> Draft:
    """Without what needs the outside world: nothing is polled, and each list is made up."""
    items = f"range({choices.items.get(draft.name, 1)}) | list"
    edges = tuple(replace(e, for_each=items) if e.for_each else e for e in draft.spec.edges)
    # No run has an output here that an expression could match by.
    edges = tuple(e if e.match in (None, *PERIODS) else replace(e, match="latest") for e in edges)
    return replace(draft, spec=replace(draft.spec, trigger=None, edges=edges))


def _check(choices: Choices, specs: Mapping[str, Spec]) -> None:
    for name in (*choices.failing, *choices.branches, *choices.items, *choices.durations):
        if name not in specs:
            advice = suggestion_or_choices(name, specs)
            raise TockworkError(f"the files have no job named {name!r}{advice}")
    for name, branch in choices.branches.items():
        if not (known := branches_of(specs[name])):
            raise TockworkError(f"{name} has no switch, so it chooses no branch")
        if branch not in known:
            advice = suggestion_or_choices(branch, known)
            raise TockworkError(f"{name} has no branch {branch!r}{advice}")
    for name in choices.items:
        if not fans_out(specs[name]):
            raise TockworkError(f"{name} has no forEach, so it has no items")


def _too_many() -> TooLarge:
    return TooLarge(
        f"that period has more than {limits.SIMULATED_RUNS:,} runs; "
        "simulate a shorter one, or fewer jobs"
    )
