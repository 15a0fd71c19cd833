"""The safeguards of granted places, and of runs that sleep outside the due index."""

from tests.simulation.mutations import Mutation
from tockwork.engine.commands import claims, grants, wait_queue, waiting
from tockwork.engine.rules import transitions

MUTATIONS = {
    "a new run is stored asleep only if the semaphore is unchanged": Mutation(
        wait_queue.commit_new,
        "change.checks + checks",
        "change.checks",
        "no_run_sleeps_without_cause",
        13,
    ),
    "a granted place is counted": Mutation(
        transitions._grant, "semaphore.granted += 1", "pass", "starts_respect_the_limits", 1
    ),
    "a lower concurrency takes a grant back": Mutation(
        grants.review, "free >= 0 and ", "", "starts_respect_the_limits", 185
    ),
    "a granted run passes no older one": Mutation(
        grants.review,
        'below="~" if free else place',
        'below="~" if free else ""',
        "starts_respect_the_limits",
        1,
    ),
    "a grant holds only in a plain queue": Mutation(
        grants.review, "_passes_places(engine, job) and ", "", "starts_respect_the_limits", 5
    ),
    "a granted run looks for its entry": Mutation(
        grants.review, " or entry)", ")", "nothing_is_left_to_do", 46
    ),
    "a run that gives its place back wakes the queue": Mutation(
        claims._decide, "wait_queue.promote(engine, run, job)", "pass", "no_place_is_left_empty", 1
    ),
    "a queue is listed when a run sleeps unindexed": Mutation(
        waiting.sleep_unindexed,
        "semaphore.is_listed = True",
        "pass",
        "sleeping_runs_can_be_found",
        0,
    ),
    "a queue stays listed until it is empty": Mutation(
        wait_queue.promote,
        "semaphore.taken or entries",
        "semaphore.taken",
        "sleeping_runs_can_be_found",
        0,
    ),
}
