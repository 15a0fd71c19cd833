"""The safeguards of pipeline runs."""

from tests.simulation.mutations import Mutation
from tockwork.engine.commands import backfills, joining, matching, reruns
from tockwork.engine.queries import places
from tockwork.engine.rules import joins, pipelines, tree

MUTATIONS = {
    "a join subscribes to a run only if that is as it was read": Mutation(
        joining._await,
        "subscribe(change, awaited,",
        "subscribe(change, engine.store.get(awaited.key),",
        "nothing_is_left_to_do",
        18,
    ),
    "the end of a run wakes its waiters": Mutation(
        pipelines.wake, "if subscriber and waiting:", "if False:", "nothing_is_left_to_do", 1
    ),
    "a rerun reopens the joins above it": Mutation(
        joining.reopen_above,
        "while above:",
        "while False:",
        "joins_end_on_their_parents_last_runs",
        4,
    ),
    "a join that has yet to hear of a rerun is unfinished": Mutation(
        joins.outdated_join, "if tree.has_gaps:", "if True:", "nothing_follows_the_end", 69
    ),
    "a join remembers the runs that it decided on": Mutation(
        joining.advance,
        "gathered.signature != join.signature",
        "True",
        "joins_fire_once_for_each_set",
        1,
    ),
    "a gather keeps the order of its items": Mutation(
        joins.gather,
        "for key in keys_of(run, link)]",
        "for key in keys_of(run, link)][::-1]",
        "joins_combine_what_belongs_together",
        6,
    ),
    "a key remembers that it has fired": Mutation(
        matching._fire, "tuple(one.id for one in arrived)", "()", "a_key_fires_once", 2
    ),
    "a key waits for the rerun of a parent's ancestor": Mutation(
        places.is_redone, "if above else []", "if False else []", "a_key_takes_no_replaced_run", 34
    ),
    "a run is unfinished until its children are stored": Mutation(
        tree.is_unfinished,
        " or (item.due_at is not None and item.followed != FOLLOWED)",
        "",
        "nothing_follows_the_end",
        3,
    ),
    "a repair leaves alone what another has rerun": Mutation(
        reruns._again,
        "if only_last and last.id != original.id:",
        "if False:",
        "a_repair_reruns_only_what_is_broken",
        8,
    ),
    "a rerun stops what it replaces": Mutation(
        reruns._again,
        "replacing.stop_replaced(engine, last, bool(job.children), followups.follow_up)",
        "pass",
        "a_rerun_stops_what_it_replaces",
        6,
    ),
    "a backfill's slot leaves a receipt": Mutation(
        backfills._begin, "change.puts.append(receipt)", "pass", "a_slot_is_backfilled_once", 2
    ),
    "a backfill waits for whole pipeline runs": Mutation(
        backfills.advance,
        "scan = Scan(engine, root)",
        "scan = Scan(engine, root, ())",
        "backfills_end_with_the_right_counts",
        9,
    ),
    "joins are cancelled before their parents": Mutation(
        reruns.cancel_pipeline,
        "(engine, open_joins,",
        "(engine, [] if runs else open_joins,",
        "a_cancelled_pipeline_run_stops",
        7,
    ),
    "cancelling reaches the joins that a rerun will reopen": Mutation(
        reruns.cancel_pipeline,
        "(one.pending or reopens)",
        "one.pending",
        "a_cancelled_pipeline_run_stops",
        179,
    ),
}
