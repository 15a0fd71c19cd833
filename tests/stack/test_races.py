"""Real threads on a table whose conditional writes are atomic, as moto's are not."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from uuid import uuid4

import msgspec
import pytest

from testbed.backend import START, drafts
from testbed.waiting import eventually
from tests.backends.aws.account import table_definition
from tockwork.backends.aws.store import DynamoStore
from tockwork.backends.memory.backend import MemoryBlobs
from tockwork.engine.changes import Hint
from tockwork.engine.commands import catalog, dispatch
from tockwork.engine.core import Engine
from tockwork.engine.queries import run_views
from tockwork.engine.records import run_key
from tockwork.schedule.instants import MINUTE

RACERS = 16
ROUNDS = 10


@pytest.fixture
def track(emulator):
    """An engine on a table of its own, so that no deployed worker joins the race."""
    table, dynamodb = uuid4().hex, emulator.client("dynamodb")
    dynamodb.create_table(TableName=table, **table_definition())
    track = SimpleNamespace(now=START, hints=[])
    store, queue = DynamoStore(dynamodb, table, shards=2), SimpleNamespace(send=track.hints.extend)
    track.engine = Engine(store, MemoryBlobs(), queue, lambda: track.now)
    return track


def race(track, name, job, racers_per_hint):
    """Saves the job, and has all racers go for its first slots at once. Gives the claims."""
    track.now = START
    track.hints.clear()
    catalog.apply(track.engine, drafts({name: job}))
    track.now = START + MINUTE
    hints = [hint for hint in track.hints if hint.at == track.now] * racers_per_hint
    assert len(hints) == RACERS
    barrier = threading.Barrier(RACERS)

    def go(hint):
        barrier.wait(60)
        return dispatch.dispatch(track.engine, hint)

    with ThreadPoolExecutor(RACERS) as threads:
        return [claim for claim in threads.map(go, hints) if claim]


def test_sixteen_threads_racing_for_one_slot_give_one_execution(track):
    for name in (f"slot-{number}" for number in range(ROUNDS)):
        claims = race(track, name, {"schedule": "1 8 * * *"}, RACERS)
        assert run_views.runs(track.engine, name=name, limit=99).items == [claims[0].run]
        assert len(claims) == 1


def test_sixteen_threads_racing_for_one_cooldown_give_one_execution(track):
    job = {"schedule": [{"kind": "hourly", "minute": 1}] * RACERS, "minDelay": "10m"}
    for name in (f"cooldown-{number}" for number in range(ROUNDS)):
        assert len(race(track, name, job, 1)) == 1
        reasons = [run.reason for run in run_views.runs(track.engine, name=name, limit=99).items]
        assert (reasons.count(None), reasons.count("minDelay")) == (1, RACERS - 1)


def test_sixteen_copies_of_a_message_give_the_deployed_workers_one_execution(stack, tmp_path):
    marks = tmp_path / "marks"
    action = {"kind": "python", "call": "tasks:mark", "with": {"path": str(marks)}}
    stack.apply({"once": {"action": action}})
    sqs, queue = stack.client("sqs"), stack.outputs["QueueUrl"]
    # The copies are counted with the whole queue. An earlier test's deploy may have killed a
    # worker on the emulator, whose messages would stay in flight for a quarter of an hour.
    sqs.purge_queue(QueueUrl=queue)
    run = stack.json("run", "once")
    body = msgspec.json.encode(Hint(1, run_key(run["id"]))).decode()
    for _ in range(RACERS):
        sqs.send_message(QueueUrl=queue, MessageBody=body)

    def drained():
        names = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"]
        counts = sqs.get_queue_attributes(QueueUrl=queue, AttributeNames=names)["Attributes"]
        return not any(int(counts[name]) for name in names)

    stack.wait_for_runs("once")
    eventually(drained, what="every copy to be acknowledged")
    assert marks.read_text().split() == [run["id"]]
