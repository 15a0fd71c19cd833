"""The safeguards of flow control, holds and renames."""

from tests.simulation.mutations import Mutation
from tockwork.engine import ids
from tockwork.engine.commands import (
    claims,
    holders,
    holds,
    limit_queues,
    memories,
    requests,
    schedules,
)
from tockwork.engine.core import Engine
from tockwork.engine.rules import admission, debounce, shared_limits

MUTATIONS = {
    "a start counts against the rate": Mutation(
        shared_limits.take,
        "_count(limit, add=use.counted_at)",
        "pass",
        "no_window_exceeds_a_rate",
        0,
    ),
    "a run in flight has a place under its limit": Mutation(
        shared_limits.take,
        "limit.holders += (run.id,)",
        "pass",
        "no_limit_exceeds_its_concurrency",
        0,
    ),
    "a key's runs take its semaphore": Mutation(
        claims._start,
        "and not run.holds_semaphore",
        "and not run.holds_semaphore and run.per is None",
        "no_key_exceeds_its_concurrency",
        2,
    ),
    "a new limit counts the runs in flight": Mutation(
        holders.are_affected,
        " or not set(new.limits) <= set(old.limits)",
        "",
        "no_limit_exceeds_its_concurrency",
        87,
    ),
    "a new per gives the runs in flight their keys": Mutation(
        holders.are_affected, "has_new_keys or ", "", "runs_have_their_keys", 7
    ),
    "keys take turns at a limit": Mutation(
        limit_queues._in_turn, "(job, key))[", '(job, ""))[', "no_key_starves", 0
    ),
    "a newcomer waits behind a limit's queue": Mutation(
        shared_limits.admits, " and not limit.waiting", "", "no_run_jumps_a_limit_s_queue", 10
    ),
    "a release wakes what was held": Mutation(
        holds.release, "Change(state, waking)", "Change(state)", "nothing_is_left_to_do", 3
    ),
    "a trigger gives way only to a later one": Mutation(
        debounce.gives_way,
        "run.key[1] < rival.key[1]",
        "True",
        "a_debounce_ends_with_the_last_input",
        6,
    ),
    "a debounced run looks for triggers that no worker has seen": Mutation(
        debounce.was_postponed,
        "run.past_debounce",
        "False",
        "a_debounce_does_not_depend_on_the_workers",
        0,
    ),
    "a burst remembers its first trigger": Mutation(
        debounce.postpone, "and same_burst else", "and False else", "a_debounce_ends_within", 17
    ),
    "a success is stored with its memory": Mutation(
        memories.remember, "change.puts.append(memory)", "pass", "previous_is_the_last_success", 0
    ),
    "an old rerun does not move the memory": Mutation(
        memories.remember,
        " or is_for_the_past or not is_newest",
        "",
        "previous_is_the_last_success",
        7,
    ),
    "a customer's slot has an id of its own": Mutation(
        ids.slot_tail, "schedule.key", "None", "each_slot_has_one_record", 0
    ),
    "a customer's schedule leaves out the slots of a pause": Mutation(
        schedules._replace,
        "if old.passed_at < stop.stop - 1 - jitter and stop.start <= now:",
        "if False:",
        "each_slot_has_one_record",
        9,
    ),
    "a claim looks at the hold": Mutation(
        claims._decide, "hold.since_at is not None", "False", "nothing_starts_during_a_hold", 1
    ),
    "what was held waits its turn": Mutation(
        admission.admit,
        "return _take_turn(run, job, semaphore, len(older), now)",
        "pass",
        "what_was_held_is_not_skipped",
        12,
    ),
    "what was held keeps its order": Mutation(
        admission._take_turn,
        "ahead + semaphore",
        "semaphore",
        "what_was_held_runs_oldest_first",
        12,
    ),
    "a request passes only the pause in which it was made": Mutation(
        admission._passes_the_pause,
        " and run.stops == job.stops",
        "",
        "a_pause_holds_back_earlier_requests",
        5,
    ),
    "a request leaves a receipt": Mutation(
        requests.add_receipt, "change.puts.append(receipt)", "pass", "a_repeated_request", 0
    ),
    "a run follows its job's rename": Mutation(
        Engine.job_of, "self.names().of(item.incarnation)", "None", "no_run_is_dropped", 6
    ),
    "a slot keeps its id across a rename": Mutation(
        ids.slot_run_id,
        "name_at(of.former_names, of.job, slot.at)",
        "of.job",
        "each_slot_has_one_record",
        6,
    ),
}
