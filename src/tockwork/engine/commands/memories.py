"""`remember`: handing each run the output of the last success."""

from tockwork.engine import payloads
from tockwork.engine.changes import SKEW, Change
from tockwork.engine.core import Engine
from tockwork.engine.queries import places
from tockwork.engine.records import FAILURES, Memory, Payload, Recall, Run, memory_key, scope_of
from tockwork.errors import NotFound, Unavailable


def prepare_rerun(engine: Engine, run: Run, original: Run) -> dict[str, Payload]:
    """Gives the data that the rerun of a success is to have again."""
    place = places.runs_in_place_of(engine, places.first_in_place_of(engine, original))
    if done := [one for one in place if one.status in ("succeeded", "running")]:
        run.recall = done[-1].recall
        if done[-1].incarnation != run.incarnation and run.recall and run.recall.serial:
            disown(run)  # It read what a deleted job of this name remembered.
        return {"previous": done[-1].data.get("previous", "null")}
    run.recall = None
    was_tried = any(one.started_at or one.status in FAILURES for one in place)
    # A slot that never ran belongs to its time. A request that never ran is still new work.
    run.fixes_failure = was_tried or place[0].trigger != "schedule"
    return {}


def recall(engine: Engine, run: Run) -> None:
    """Call it after reading the semaphore, which a success writes together with the memory."""
    if run.repeats_success:
        return
    memory, copies = _read(engine, run), payloads.Copies(engine)
    run.recall = Recall(memory.serial, run.id)
    run.data = run.data | copies.hand(run.id, {"previous": memory.output})
    try:
        copies.make()
    except NotFound:
        if _read(engine, run).version == memory.version:
            raise
        raise Unavailable(f"what {run.job} remembers changed while it was read") from None


def disown(run: Run) -> None:
    """For a run that read another `$previous` than its own, as before it was given a key. Its
    success must not move its own, so it takes a serial that no memory has."""
    if run.recall:
        run.recall = Recall(-1, run.recall.reader)


def remember(engine: Engine, change: Change, run: Run) -> Payload | None:
    """Adds a success to the change, unless it is older work. Gives what that replaces."""
    assert run.recall is not None
    memory = _read(engine, run)
    is_newest = memory.serial == run.recall.serial or memory.reader == run.recall.reader
    is_repeat = run.repair is not None and not run.fixes_failure
    is_for_the_past = is_repeat and run.scheduled_for < memory.scheduled_for
    if run.backfill or is_for_the_past or not is_newest or engine.job_of(run) is None:
        return None
    if run.trigger == "schedule":
        # A slot that seems to be from the future is an old one, on a clock that was set back.
        if run.scheduled_for >= memory.slot_at or memory.slot_at > engine.now() + SKEW:
            memory.slot_at, memory.slot_of = run.scheduled_for, run.schedule
        elif run.attempt == 1 and (run.slot_range or run.schedule == memory.slot_of):
            return None
    replaced, copies = memory.output, payloads.Copies(engine)
    folder = f"memory.{scope_of(run.incarnation, run.per)}"
    memory.output = copies.hand(folder, {"output": run.data.get("output", "null")})["output"]
    copies.make()
    memory.serial, memory.reader = run.recall.serial + 1, run.recall.reader
    memory.scheduled_for = run.scheduled_for
    change.puts.append(memory)
    return replaced


def _read(engine: Engine, run: Run) -> Memory:
    stored = engine.read(Memory, memory_key(run.incarnation, run.per))
    return stored or Memory(incarnation=run.incarnation, per=run.per)
