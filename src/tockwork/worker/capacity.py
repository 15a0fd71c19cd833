"""Whether there is room for more work on this machine, and whose turn it is to have it.

Work needs a place of its kind, and a process also needs memory and a processor. One job may take
half of the places, and all work together three quarters of the places and of the memory. The rest
is kept for jobs that have nothing running, and are either prompt or of a family with nothing
running. So a flood, whether of one job or of many like it, leaves room for the others.
"""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import Protocol

from tockwork.engine.changes import Hint
from tockwork.engine.commands.dispatch import Work
from tockwork.engine.ids import job_of
from tockwork.engine.records import Key
from tockwork.worker.machine import Machine
from tockwork.worker.needs import Need, NeedFinder, Place
from tockwork.worker.process.commands import DESCRIPTORS_PER_COMMAND
from tockwork.worker.process.pool import most_children

MOST_COMMANDS = 2048
MOST_CONNECTIONS = 768
MOST_OTHER_RUNS = 1024
MOST_TASKS = 64
"""Of notices, and again of polls."""
CLAIMED_AHEAD = 16
MOST_CLAIMED_AHEAD = 512
"""When runs end as fast as they are claimed, up to this many are claimed in one commit. That needs
a usable claim journal: without one, killing the server would mark them all `interrupted`."""

_JOB_SHARE, _COMMON_SHARE, _NEW_FAMILY_SHARE = 1 / 2, 3 / 4, 7 / 8
_PROMPT_SECONDS = 0.1
"""A job whose runs end so soon is prompt."""
_BRIEF_SECONDS = 2.0
"""So is one whose runs end within this time, while its family has nothing running."""
_TRICKLE_SECONDS = 0.5
"""While long computations fill the processors, a job with nothing running may still start, once
nothing has for this long, times the number of processes to a core."""
_SHOWS_IN_SECONDS = 0.25
_SURVEY_KEEPS_SECONDS = 0.25
_BURST_LASTS_SECONDS = 0.25
"""After several of its calls ended together. Calls that wait end in waves."""
_BURST_BACKLOG = 64
"""So many waiting calls make the pool grow as fast as it may."""
_REMEMBERED_JOBS = 100_000

MEMORY, PROCESSORS = "memory", "processors"
_ARRIVED, _ARRIVED_PROMPT = object(), object()


class Processes(Protocol):
    """The executor, as far as capacity is concerned."""

    machine: Machine

    def starting(self) -> int: ...

    def computing_jobs(self) -> set[str]: ...

    def burst_backlog(self, folder: str | None, module: str, /) -> int | None: ...

    def prefetches(self, folder: str | None, module: str, /) -> bool: ...


Held = tuple[str, Need, float]
"""Its owner, what it needs, and since when. An owner is a partition: one job's runs, one job's
notices, or one source."""


class Capacity:
    def __init__(
        self,
        executor: Processes,
        needs: NeedFinder,
        most_ahead: int,
        clock: Callable[[], float],
    ) -> None:
        machine = self._machine = executor.machine
        self._executor, self._needs = executor, needs
        self._most_ahead, self._clock = most_ahead, clock
        # A quarter of the descriptors stay free, for the API and the store.
        quarter = machine.descriptors // 4
        self.limits: dict[Place, int] = {
            "Python processes": most_children(machine),
            "commands": min(MOST_COMMANDS, quarter // DESCRIPTORS_PER_COMMAND),
            "connections": min(MOST_CONNECTIONS, quarter * 3 // 4),
            "runs": MOST_OTHER_RUNS,
            "notices": min(MOST_TASKS, quarter // 8),
            "polls": min(MOST_TASKS, quarter // 8),
        }
        self.held: dict[Key, Held] = {}
        self.lacking: dict[Hashable, str] = {}
        """What each line that was refused in this turn lacks."""
        self._places = dict.fromkeys(self.limits, 0)
        self._owners: dict[str, int] = {}
        self._last_held: dict[str, float] = {}
        self._computing: tuple[int, set[str]] = -1, set()
        """A survey's number, and the jobs that it found computing."""
        self._families: dict[Need, int] = {}
        self._took: dict[str, float] = {}
        self._processes = 0
        self._spare = machine.most_computing
        """How many more processes may start before the next survey."""
        self._prompt_runs: set[Key] = set()
        self._surveys = self._ended_since_survey = self._started_in_turn = 0
        self._calls_ended: dict[Need, int] = {}
        self._bursts: dict[Need, float] = {}
        """Until when each lasts."""
        self._ahead: dict[Need, int] = {}
        """For a burst of calls that compute little: how many this turn may claim."""
        self._prefetched: set[Need] = set()
        """Those among them whose calls share a few processes, and so exceed no job's share."""
        self._released: list[Key] = []
        self._now = self._surveyed = self._last_new_job = self._released_at = clock()

    def begin_turn(self) -> None:
        self._now = self._clock()
        if self._released:
            self._count_released()
        self.lacking = {}
        self._ahead, self._prefetched, self._started_in_turn = {}, set(), 0
        bursts = {need: until for need, until in self._bursts.items() if until > self._now}
        for need in self._calls_ended.keys() | bursts.keys():
            ended, held = self._calls_ended.get(need, 0), self._families.get(need, 0)
            if not need.modules:
                # Commands all start once claimed, so these few are the most that can turn out slow.
                if (room := min(4 * ended, CLAIMED_AHEAD) - held) > self._spare:
                    self._ahead[need] = max(0, room)
                continue
            if ended > 1:
                bursts[need] = self._now + _BURST_LASTS_SECONDS
            backlogs = [self._executor.burst_backlog(need.source, one) for one in need.modules]
            is_burst = need in bursts or held >= CLAIMED_AHEAD
            if is_burst and None not in backlogs and self._machine.memory_taken < 1:
                wanted = min(max(_BURST_BACKLOG * (need in bursts), 2 * ended), self._most_ahead)
                self._ahead[need] = max(0, wanted - sum(filter(None, backlogs)))
                if all(self._executor.prefetches(need.source, one) for one in need.modules):
                    self._prefetched.add(need)
        self._calls_ended, self._bursts = {}, bursts

    def first_line(self, owner: str, is_slot: bool) -> Hashable:
        if (took := self._took.get(owner)) is not None:
            return _ARRIVED_PROMPT if took < _BRIEF_SECONDS else _ARRIVED
        if is_slot and owner not in self._owners and (need := self._needs.remembered(owner)):
            return need, False  # Where `refuse` would send most of a burst, one by one.
        return _ARRIVED

    def refuse(self, hint: Hint) -> Hashable | None:
        """None if there is room. Otherwise the line to wait in, with all that lack the same."""
        if (need := self._needs.of_hint(hint)) is None:
            return None
        owner = hint.key[0]
        running = self._owners.get(owner, 0)
        # Two short cuts for a burst, which asks this thousands of times.
        if self._ahead.get(need):
            limit = self.limits[place := need.places[0]]
            within_share = running < _JOB_SHARE * limit or need in self._prefetched
            if within_share and self._places[place] < _COMMON_SHARE * limit:
                return None
        is_new_slot = hint.schedule_version and not running and owner not in self._took
        if is_new_slot and (need, False) in self.lacking:
            return need, False
        prompt = not running and self._is_prompt_now(owner, need)
        lacking = self._lacks(need, running, prompt)
        if lacking is None or self._needs.is_bookkeeping(hint):
            return None
        if running and lacking == PROCESSORS and self._only_waits(owner, job_of(hint.key)):
            return None
        if running and self._needs.meets_a_full_job(hint):
            return None
        line = owner if running else (need, prompt)
        self.lacking[line] = lacking
        return line

    def key_of(self, hint: Hint) -> str | None:
        return self._needs.key_of(hint)

    def hold(self, key: Key, work: Work) -> None:
        owner, need = key[0], self._needs.of_work(key, work)
        running = self._owners.get(owner, 0)
        prompt = owner in self._took and not running and self._is_prompt_now(owner, need)
        self.held[key] = owner, need, self._now
        self._owners[owner], self._last_held[owner] = running + 1, self._now
        self._families[need] = self._families.get(need, 0) + 1
        for place in need.places:
            self._places[place] += 1
        if need.processes:
            self._processes += 1
            if self._ahead.get(need):
                self._ahead[need] -= 1
                return
            self._spare -= 1
            self._started_in_turn += 1
            if prompt:
                self._prompt_runs.add(key)
            elif not running:
                self._last_new_job = self._now

    def release(self, key: Key) -> None:
        """The next turn has the room. A burst is much cheaper to count all at once."""
        if not self._released:
            self._released_at = self._clock()
        self._released.append(key)

    def holders(self, lacking: str) -> Counter[str]:
        """How much each owner has of what is lacking. Any thread may ask."""
        return Counter(
            owner
            for owner, need, _ in list(self.held.values())
            if lacking in need.places or (need.processes and lacking in (MEMORY, PROCESSORS))
        )

    def _count_released(self) -> None:
        keys, self._released = self._released, []
        self._prompt_runs.difference_update(keys)
        if len(self._took) > _REMEMBERED_JOBS:
            self._took.clear()
        ended = Counter(map(self.held.pop, keys))
        for (owner, need, since), count in ended.items():
            if left := self._owners.pop(owner) - count:
                self._owners[owner] = left
            else:
                del self._last_held[owner]
            if left := self._families.pop(need) - count:
                self._families[need] = left
            for place in need.places:
                self._places[place] -= count
            # One slow run, as when the machine is busy, does not cost a job its standing.
            took, before = self._released_at - since, self._took.get(owner)
            self._took[owner] = (
                took if before is None or count > 1 else min(took, 2 * before + 0.01)
            )
            if need.processes:
                self._processes -= count
                self._ended_since_survey += count
                if took < _PROMPT_SECONDS and self._spare < self._machine.most_computing:
                    self._spare = min(self._spare + count, self._machine.most_computing)
                if (need.modules or took < _PROMPT_SECONDS) and len(need.places) == 1:
                    self._calls_ended[need] = self._calls_ended.get(need, 0) + count

    def _is_prompt_now(self, owner: str, need: Need) -> bool:
        took = self._took.get(owner, _BRIEF_SECONDS)
        return took < (_PROMPT_SECONDS if need in self._families else _BRIEF_SECONDS)

    def _lacks(self, need: Need, running: int, prompt: bool) -> str | None:
        newcomer = not running and need not in self._families
        share = 1 if prompt else _NEW_FAMILY_SHARE if newcomer else _COMMON_SHARE
        for place in need.places:
            limit = self.limits[place]
            if self._places[place] >= share * limit or running >= _JOB_SHARE * limit:
                return place
        if not need.processes:
            return None
        machine, ahead = self._machine, self._ahead.get(need)
        if ahead:
            return None
        most = machine.most_computing
        if self._processes < most and not running:
            return None  # However large a few jobs are, they cannot stop all the others.
        if prompt and self._has_room_for_prompt():
            return None
        if ahead is None:
            self._survey()
        if machine.memory_taken >= share:
            return MEMORY
        if ahead is None and self._spare > 0:
            return None
        if newcomer and self._spare > -most:
            return None
        pause = _TRICKLE_SECONDS * max(machine.computing, most) / machine.cores
        return None if not running and self._now - self._last_new_job > pause else PROCESSORS

    def _only_waits(self, owner: str, job: str) -> bool:
        """Its runs use no processor, and the newest has had time to show that it would."""
        if self._now - self._last_held[owner] < _SHOWS_IN_SECONDS:
            return False
        self._machine.survey()
        if self._computing[0] != self._machine.surveys:
            self._computing = self._machine.surveys, self._executor.computing_jobs()
        return job not in self._computing[1]

    def _has_room_for_prompt(self) -> bool:
        """Many jobs that were prompt may fall due together, or turn slow."""
        most = 2 * self._machine.most_computing
        if len(self._prompt_runs) >= most:
            lately = self._now - _BRIEF_SECONDS
            self._prompt_runs = {key for key in self._prompt_runs if self.held[key][2] > lately}
        return len(self._prompt_runs) < most

    def _survey(self) -> None:
        if self._spare > 0 and self._now - self._surveyed < _SURVEY_KEEPS_SECONDS:
            return
        machine = self._machine
        machine.survey()
        if machine.surveys != self._surveys:
            computing = machine.computing + self._executor.starting() + self._started_in_turn
            self._spare = machine.most_computing - computing
            if computing < machine.cores:
                # Those that ended were waiting, and so will their successors, most likely.
                self._spare += min(self._ended_since_survey, 4 * machine.most_computing)
            self._surveys, self._surveyed, self._ended_since_survey = machine.surveys, self._now, 0
