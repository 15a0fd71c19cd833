"""What is particular to DynamoDB. The contract that all stores share is in tests/storage."""

import json
from types import SimpleNamespace

import pytest

from tests.backends.aws.account import TABLE
from tockwork.backends.aws.items import key_attributes
from tockwork.engine.changes import Change
from tockwork.engine.queries.damage import UnreadableItem
from tockwork.engine.records import FORMAT, Job, Missed, Run, Semaphore, Stored
from tockwork.errors import Unavailable
from tockwork.jobs.spec import Spec
from tockwork.schedule.instants import from_iso

NINE = from_iso("2027-03-01T09:00:00Z")


def a_run(number=0, **fields):
    fields = {"status": "queued", "scheduled_for": NINE, "ready_at": NINE} | fields
    return Run(
        id=f"report.{number:04}.x", job="report", incarnation="a", trigger="schedule", **fields
    )


def a_semaphore():
    return Semaphore(job="report", incarnation="a")


def raw(account, item):
    return account.dynamodb.get_item(TableName=TABLE, Key=key_attributes(item.key))["Item"]


def answer_first(account, operation, bodies, status=400):
    """Answers the next calls in DynamoDB's place."""
    waiting = list(bodies)

    def answer(**_):
        if waiting:
            body = waiting.pop(0)
            parsed = {"Error": {"Code": body.get("code")}, "ResponseMetadata": {}} | body
            return SimpleNamespace(status_code=status), parsed
        return None

    account.dynamodb.meta.events.register(f"before-call.dynamodb.{operation}", answer)
    return waiting


def repeat_once(account, operation):
    """Makes the SDK send a request again, as it does when the answer is lost."""
    account.dynamodb.meta.events.register_first(
        f"needs-retry.dynamodb.{operation}", lambda attempts, **_: 0.001 if attempts == 1 else None
    )


def cancelled(*codes):
    return {
        "code": "TransactionCanceledException",
        "CancellationReasons": [{"Code": code} for code in codes],
    }


def test_an_item_reads_plainly(account):
    run = a_run(
        status="skipped",
        missed=Missed(2, NINE, NINE + 1),
        expires_at=NINE + 1,
        data={"input": Stored("report.0000.x/input", 9000)},
    )
    account.store().commit(Change(run))
    item = raw(account, run)
    assert item["kind"] == {"S": "run"}
    assert item["format"] == {"N": str(FORMAT)}
    assert item["scheduledFor"] == {"S": "2027-03-01T09:00:00.000Z"}
    assert item["missed"]["M"]["lastAt"] == {"S": "2027-03-01T09:00:00.001Z"}
    assert item["ttl"] == {"N": str(NINE // 1000 + 1)}
    assert item["blobFolder"] == {"S": run.id}
    assert "dueGroup" not in item


def test_users_values_come_back_exactly(account):
    store = account.store()
    value = {"z": 0.1, "createdAt": 5, "sentAt": "soon", "huge": 1e300, "": None}
    spec = Spec(steps=({"kind": "value", "value": value},))
    job = Job(name="j", incarnation="a", definition="{}", spec=spec, created_at=-1, updated_at=NINE)
    run = a_run(data={"parents.lookAt": '"text"', "output": ""})
    store.commit(Change(job, run))
    assert store.get_many([job.key, run.key]) == [job, run]
    assert json.dumps(store.get(job.key).spec.steps[0]["value"]) == json.dumps(value)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ({"format": {"N": str(FORMAT + 1)}}, "Deploy a newer version"),
        ({"readyAt": {"S": "x"}}, "damaged"),
    ],
)
def test_an_unreadable_item_is_refused_and_untouched(account, damage, message):
    store, run = account.store(), a_run()
    store.commit(Change(run))
    item = raw(account, run) | damage
    account.dynamodb.put_item(TableName=TABLE, Item=item)
    with pytest.raises(UnreadableItem, match=message):
        store.get(run.key)
    assert not store.commit(Change(a_run()))
    assert raw(account, run) == item


def test_pages_merge_across_shards_even_after_their_number_is_raised(account):
    runs = [a_run(number, due_at=NINE + number // 30) for number in range(90)]
    for number, run in enumerate(runs):
        account.store(shards=1 if number % 2 else 5).commit(Change(run))
    store, seen = account.store(shards=5), []
    while page := store.due("queued", NINE + 1, after=seen[-1] if seen else None, limit=25):
        seen += page
    assert seen == [(run.key, run.due_at) for run in runs[:60]]
    newest = store.index("listing", "runs", below=runs[80].listing.order, reverse=True, limit=70)
    assert [entry.key for entry in newest] == [run.key for run in runs[79:9:-1]]


@pytest.mark.parametrize(
    ("operation", "others"), [("PutItem", []), ("TransactWriteItems", [a_semaphore()])]
)
def test_a_write_repeated_after_a_lost_answer_has_won(account, operation, others):
    store, run = account.store(), a_run()
    repeat_once(account, operation)
    assert store.commit(Change(run, *others))
    assert store.get(run.key) == run
    assert not store.commit(Change(a_run(), *others))


def test_a_delete_repeated_after_a_lost_answer_has_won(account):
    store, change = account.store(), Change()
    change.deletes.append(a_run())
    store.commit(Change(*change.deletes))
    repeat_once(account, "DeleteItem")
    assert store.commit(change)


@pytest.mark.parametrize("reason", ["TransactionConflict", "ThrottlingError"])
def test_a_conflict_or_throttle_is_not_a_lost_race(account, reason):
    store, run = account.store(), a_run()
    answer_first(account, "TransactWriteItems", [cancelled("None", reason)] * 3)
    assert store.commit(Change(run, a_semaphore()))
    answer_first(account, "PutItem", [{"code": "TransactionConflictException"}])
    assert store.commit(Change(run))
    assert store.get(run.key) == run


def test_a_failed_condition_beside_a_conflict_is_a_lost_race(account):
    reasons = cancelled("ConditionalCheckFailed", "TransactionConflict")
    answer_first(account, "TransactWriteItems", [reasons])
    assert not account.store().commit(Change(a_run(), a_semaphore()))


@pytest.mark.parametrize("reason", ["TransactionConflict", "ValidationError"])
def test_a_write_that_never_passes_is_unavailable(account, reason):
    run = a_run()
    answer_first(account, "TransactWriteItems", [cancelled(reason, "None")] * 50)
    with pytest.raises(Unavailable):
        account.store().commit(Change(run, a_semaphore()))
    assert run.version == 0


def test_unprocessed_keys_are_asked_for_again(account):
    store, first, second = account.store(), a_run(1), a_run(2)
    store.commit(Change(first, second))
    rest = {"UnprocessedKeys": {TABLE: {"Keys": [key_attributes(second.key)]}}}
    answers = [{"Responses": {TABLE: [raw(account, first)]}} | rest, {"Responses": {}} | rest]
    answer_first(account, "BatchGetItem", answers, status=200)
    assert store.get_many([second.key, first.key, second.key]) == [second, first, second]


def test_only_chosen_items_are_marked_for_the_stream(account):
    run, semaphore = a_run(), a_semaphore()
    account.store(relays=lambda item: item is run).commit(Change(run, semaphore))
    assert "relay" in raw(account, run)
    assert "relay" not in raw(account, semaphore)
    account.store().commit(Change(run))
    assert "relay" not in raw(account, run)
