"""The tick, worker and reactor together, on a virtual clock."""

import asyncio
import json
import logging

import msgspec
import pytest

from testbed.backend import START, drafts
from testbed.cloud import lambda_context, passes_filter, sqs_event
from testbed.meter import item_bytes
from tests.backends.aws.account import TABLE
from tockwork.actions.attempt import Finished
from tockwork.backends.aws.items import key_attributes, to_attributes
from tockwork.engine.changes import Change
from tockwork.engine.commands import catalog, control
from tockwork.engine.queries import installation
from tockwork.engine.records import TICK_KEY, Settings, cursor_key
from tockwork.errors import Unavailable
from tockwork.schedule.instants import MINUTE

HOURLY = {"schedule": {"kind": "hourly", "minute": 5}}
ON_DEMAND = {"schedule": []}
BY_TTL = {"type": "Service", "principalId": "dynamodb.amazonaws.com"}


def unavailable(*_, **__):
    raise Unavailable("down")


def run_now(cloud, job):
    """Gives the run's message, taken off the queue."""
    control.run_now(cloud.engine, job)
    (body,) = cloud.messages.receive()
    return body


def test_a_slot_runs_on_its_second_and_the_stream_fires_its_child_and_its_retry(cloud):
    cloud.apply(
        {
            "parent": HOURLY,
            "child": {
                "schedule": {"kind": "afterParent", "parent": "parent"},
                "retry": {"count": 1, "delays": ["30s"]},
            },
        }
    )
    cloud.outcomes = {"parent": Finished("succeeded", "7"), "child": Finished("failed")}
    cloud.wait("7m")
    slot = START + 5 * MINUTE
    assert [(one.job, one.started_at - slot) for one in cloud.started] == [
        ("parent", 0),
        ("child", 0),
        ("child", 30_000),
    ]
    assert cloud.started[1].data["parent"] == "7"


@pytest.mark.parametrize(("extra", "units"), [({}, 4), ({"minDelay": "10m"}, 10)])
def test_write_units_of_an_hourly_run(cloud, extra, units):
    cloud.apply({"a-job-with-a-name-of-an-ordinary-length": HOURLY | extra})
    cloud.wait("3m")
    before, ticks = cloud.meter.reading().write_units, 5
    cloud.wait(f"{ticks}m")
    assert [run.status for run in cloud.runs()] == ["succeeded"]
    assert cloud.meter.reading().write_units - before - ticks == units
    assert max(item_bytes(one) for key, one in cloud.meter.items.items() if key[1] != "job") < 1024


def test_a_run_that_nothing_follows_wakes_no_reactor(cloud):
    cloud.apply({"a": ON_DEMAND})
    cloud.worker.handle(sqs_event([run_now(cloud, "a")]), lambda_context())
    assert len(cloud.started) == 1
    assert cloud.stream == []


def test_an_idle_tick_asks_the_same_however_many_jobs_there_are(cloud):
    def requests_of_a_tick():
        before = cloud.meter.reading()
        cloud.ticker.handle({})
        return cloud.meter.reading() - before

    cloud.apply({"job-0": HOURLY})
    cloud.ticker.handle({})
    few = requests_of_a_tick()
    cloud.apply({f"job-{number}": HOURLY for number in range(40)})
    assert requests_of_a_tick() == few


@pytest.mark.parametrize("helpers_start", [True, False])
def test_a_large_tick_is_shared_out_or_else_done_alone(cloud, helpers_start):
    cloud.apply({f"job-{number}": HOURLY for number in range(25)})
    cloud.ticker.page_size = 3
    if not helpers_start:
        cloud.ticker.invoke = unavailable
    cloud.now += 4 * MINUTE
    cloud.ticker.handle({})
    assert len(cloud.shares) == (3 if helpers_start else 0)
    assert len({body for _, _, body in cloud.messages.waiting}) == len(cloud.messages.waiting) == 25


def test_a_damaged_job_does_not_stop_the_tick(cloud, account):
    cloud.apply({"bad": HOURLY, "good": HOURLY})
    damaged = cloud.meter.items[cursor_key("bad")] | {"timetable": {"S": "{"}}
    account.dynamodb.put_item(TableName=TABLE, Item=damaged)
    cloud.wait("6m")
    assert [attempt.job for attempt in cloud.started] == ["good"]
    (reason,) = installation.overview(cloud.engine).damaged
    assert "cursor#bad" in reason


def test_a_tick_that_cannot_read_fails_and_keeps_its_horizon(cloud, listener, monkeypatch):
    cloud.apply({"a": HOURLY})
    cloud.wait("2m")
    cloud.engine.commit(Change(Settings(values={"heartbeat": listener.url})))
    before = cloud.engine.store.get(TICK_KEY)
    cloud.now += MINUTE
    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr(cloud.ticker.engine.store, "_get_batch", unavailable)
        cloud.ticker.handle({})
    assert cloud.engine.store.get(TICK_KEY) == before and listener.requests == []
    cloud.now += MINUTE
    cloud.wait("2m")
    assert [attempt.started_at for attempt in cloud.started] == [START + 5 * MINUTE]


def test_a_tick_that_could_not_send_calls_no_heartbeat_and_is_made_good(
    cloud, listener, monkeypatch
):
    cloud.apply({"a": HOURLY})
    cloud.engine.commit(Change(Settings(values={"heartbeat": f"{listener.url}/alive"})))
    cloud.now += 3 * MINUTE
    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr(cloud.messages, "send_message_batch", unavailable)
        cloud.ticker.handle({})
    assert cloud.engine.store.get(TICK_KEY) is None
    assert listener.requests == []
    cloud.ticker.handle({})
    assert len(cloud.messages.waiting) == 1
    assert [request.path for request in listener.requests] == ["/alive"]


def test_a_heartbeat_that_fails_does_not_fail_the_tick(cloud, listener, caplog):
    listener.status = 500
    cloud.engine.commit(Change(Settings(values={"heartbeat": listener.url})))
    cloud.ticker.handle({})
    assert installation.overview(cloud.engine).ticked_at == cloud.now
    assert "heartbeat" in caplog.text


def test_duplicates_are_acknowledged_and_only_a_bad_message_returns(cloud):
    cloud.apply({"a": ON_DEMAND})
    body = run_now(cloud, "a")
    answer = cloud.worker.handle(sqs_event([body, "rubbish", body]), lambda_context())
    assert answer == {"batchItemFailures": [{"itemIdentifier": "1"}]}
    assert len(cloud.started) == 1


def test_a_batch_runs_side_by_side(cloud):
    cloud.apply({"a": ON_DEMAND})
    bodies = [run_now(cloud, "a") for _ in range(10)]
    all_begun = asyncio.Barrier(10)

    async def execute(attempt):
        await asyncio.wait_for(all_begun.wait(), 60)
        return Finished("succeeded")

    cloud.execute = execute
    cloud.worker.handle(sqs_event(bodies), lambda_context())
    assert [run.status for run in cloud.runs()] == ["succeeded"] * 10


def test_a_run_is_claimed_only_with_time_to_finish_and_the_longest_fits(cloud):
    cloud.apply({"a": {"timeout": "14m"}})
    body = run_now(cloud, "a")
    assert cloud.worker.handle(sqs_event([body]), lambda_context(860))["batchItemFailures"] == []
    assert [run.status for run in cloud.runs()] == ["queued"]
    cloud.worker.handle(sqs_event([body]), lambda_context(890))
    assert [run.status for run in cloud.runs()] == ["succeeded"]


def test_a_run_in_flight_is_stopped_when_cancelled(cloud):
    cloud.apply({"a": ON_DEMAND})
    stopped = asyncio.Event()

    async def execute(attempt):
        control.cancel(cloud.engine, attempt.run_id)
        await asyncio.wait_for(stopped.wait(), 60)
        return Finished("cancelled")

    cloud.execute, cloud.stop = execute, lambda run_id, status: stopped.set()
    cloud.worker.stop_check_seconds = 0.001
    cloud.worker.handle(sqs_event([run_now(cloud, "a")]), lambda_context())
    assert [run.status for run in cloud.runs()] == ["cancelled"]
    assert cloud.messages.waiting == []


def test_an_outcome_outlasts_a_short_outage_of_the_table(cloud):
    cloud.apply({"a": ON_DEMAND})
    store = cloud.worker.engine.store
    commit = store.commit

    def begin_outage(attempt):
        over = cloud.now + 2000
        store.commit = lambda change: commit(change) if cloud.now > over else unavailable()
        return Finished("succeeded", '"kept"')

    cloud.outcomes["a"] = begin_outage
    cloud.worker.handle(sqs_event([run_now(cloud, "a")]), lambda_context())
    assert cloud.data(cloud.runs()[0], "output") == "kept"


@pytest.mark.parametrize(
    ("saved", "used"),
    [(None, ""), (".", ""), ("reports", "/reports"), ("/elsewhere/jobs", "")],
)
def test_a_folder_points_into_the_bundle(cloud, saved, used):
    catalog.apply(cloud.engine, drafts({"a": ON_DEMAND}, folder=saved))
    cloud.worker.handle(sqs_event([run_now(cloud, "a")]), lambda_context())
    assert cloud.started[0].folder == f"/var/task/jobs{used}"


def test_logs_name_the_run_and_metrics_name_no_job(cloud, caplog, capsys):
    caplog.set_level(logging.INFO, "tockwork")
    cloud.apply({"fine": HOURLY, "broken": HOURLY})
    cloud.outcomes["broken"] = Finished("failed", error="no")
    cloud.wait("6m")
    assert {(line.job, line.run, line.message) for line in caplog.records} == {
        (run.job, run.id, run.status) for run in cloud.runs()
    }
    metrics = json.loads(capsys.readouterr().out)
    assert metrics["_aws"]["CloudWatchMetrics"][0]["Dimensions"] == [["service"]]
    assert (metrics["Runs"], metrics["Failures"], metrics["Lateness"]) == ([2], [1], [0, 0])


def settled_parent(cloud):
    """Gives the stream's record of it."""
    cloud.apply({"a": ON_DEMAND, "b": {"schedule": {"kind": "afterParent", "parent": "a"}}})
    cloud.worker.handle(sqs_event([run_now(cloud, "a")]), lambda_context())
    return cloud.stream.pop()


def test_a_poison_record_or_a_repeated_one_does_no_harm(cloud):
    record = settled_parent(cloud)
    image = key_attributes(("x", "y")) | {"relay": {"S": "chores"}}
    poison = {"eventName": "INSERT", "dynamodb": {"NewImage": image}}
    for _ in range(2):
        cloud.reactor.handle({"Records": [poison, record, record]}, lambda_context(120))
    assert len(cloud.runs("b")) == 1


@pytest.mark.parametrize("fault", ["no time", "no table"])
def test_what_the_reactor_cannot_do_goes_to_a_worker(cloud, monkeypatch, fault):
    record = settled_parent(cloud)
    with monkeypatch.context() as patch:
        if fault == "no table":
            patch.setattr(cloud.engine.store, "get", unavailable)
        seconds = 10 if fault == "no time" else 120
        cloud.reactor.handle({"Records": [record]}, lambda_context(seconds))
    assert cloud.runs("b") == []
    cloud.wait()
    assert [run.status for run in cloud.runs("b")] == ["succeeded"]


def test_blobs_go_when_their_record_expires_and_only_then(cloud, monkeypatch):
    cloud.apply({"a": ON_DEMAND})
    cloud.outcomes["a"] = Finished("succeeded", json.dumps("x" * 5000))
    cloud.worker.handle(sqs_event([run_now(cloud, "a")]), lambda_context())
    blobs = cloud.engine.blobs
    removal = {"eventName": "REMOVE", "dynamodb": {"OldImage": to_attributes(cloud.runs()[0])}}
    expiry = {"Records": [removal | {"userIdentity": BY_TTL}]}
    assert passes_filter(removal)

    cloud.reactor.handle({"Records": [removal]}, lambda_context())
    with monkeypatch.context() as patch:
        patch.setattr(blobs, "delete_folder", unavailable)
        cloud.reactor.handle(expiry, lambda_context())
    assert blobs.contents
    cloud.reactor.handle(expiry, lambda_context())
    assert not blobs.contents


def test_an_alarm_reaches_a_url_as_a_sentence(cloud, listener):
    alarm = {"AlarmName": "prod-tick", "AlarmDescription": "No tick.", "NewStateValue": "ALARM"}
    event = {"Records": [{"Sns": {"Message": json.dumps(alarm)}}]}
    cloud.reactor.alarm_urls = [listener.url]
    cloud.reactor.handle(event, lambda_context())
    posted = msgspec.json.decode(listener.requests[0].body)
    assert posted == {"text": "The alarm prod-tick is on: No tick.", "alarm": alarm}
    listener.status = 503
    with pytest.raises(Unavailable):
        cloud.reactor.handle(event, lambda_context())
