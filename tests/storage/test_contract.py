"""What the engine may rely on, whichever back end it has: SQLite, or DynamoDB on moto."""

import pytest
from msgspec.structs import replace

from testbed.backend import START, drafts
from tests.backends.aws.account import mock_account
from tockwork.backends.local.files import FileBlobs, FileSecrets
from tockwork.backends.local.store import SqliteStore
from tockwork.engine.changes import TRANSACTION_ITEMS, Change
from tockwork.engine.ids import run_id
from tockwork.engine.records import Job, Missed, Run, Semaphore, Settings, Stored
from tockwork.engine.stored_names import FAILING, MAINTENANCE
from tockwork.errors import NotFound
from tockwork.schedule.instants import NEVER


@pytest.fixture(params=["local", "aws"])
def ports(request, tmp_path):
    if request.param == "local":
        yield {
            "store": lambda: SqliteStore(tmp_path / "db"),
            "blobs": lambda: FileBlobs(tmp_path / "blobs"),
            "secrets": lambda: FileSecrets(tmp_path / "secrets"),
        }
    else:
        with mock_account() as account:
            yield {"store": account.store, "blobs": account.blobs, "secrets": account.secrets}


@pytest.fixture
def store(ports):
    return ports["store"]()


def run(number, job="a", **fields):
    at = START + number
    fields = {"status": "queued", "trigger": "manual"} | fields
    return Run(
        id=run_id(job, at, "00"), job=job, incarnation="1", scheduled_for=at, ready_at=at, **fields
    )


def put(store, *items):
    assert store.commit(Change(*items))
    return list(items)


def test_an_item_reads_back_whole(store):
    value = {"kind": "value", "value": {"": [1.5, 10**20, None, "", "é\0", {"deepAt": 3}]}}
    (draft,) = drafts({"a": {"schedule": "0 9 * * *", "action": value}})
    items = put(
        store,
        Job(
            name="a",
            incarnation="1",
            definition=draft.definition,
            spec=draft.spec,
            created_at=START,
            updated_at=START,
        ),
        run(
            1,
            data={"input": "1.0", "output": Stored("x/y", 5000)},
            missed=Missed(2, START, START + 1),
            due_at=NEVER,
        ),
        Settings(values={"worker": {"memory": 512}}),
    )
    assert [store.get(item.key) for item in items] == items
    assert store.get(("no", "thing")) is None


def test_the_reader_owns_what_it_reads(store):
    (item,) = put(store, run(1))
    one, two = store.get_many([item.key, item.key])
    one.status = "running"
    assert two.status == store.get(item.key).status == "queued"


def test_many_are_read_in_the_order_asked(store):
    items = put(store, *(run(number) for number in range(60)))
    keys = [run(number).key for number in reversed(range(130))]
    assert store.get_many(keys) == [None] * 70 + items[::-1]
    assert store.get_many([]) == []


def test_only_one_of_two_writers_wins(store):
    (first,) = put(store, run(1))
    assert not store.commit(Change(run(1, status="running")))
    rival = replace(first, status="cancelled")
    put(store, replace(first, status="running"))
    assert not store.commit(Change(rival))
    assert rival.version == first.version
    assert store.get(first.key).status == "running"


def test_a_version_does_not_return_with_a_recreated_item(store):
    (old,) = put(store, run(1))
    removal = Change()
    removal.deletes.append(old)
    assert store.commit(removal)
    assert not store.commit(Change(replace(old)))
    put(store, run(1))
    assert not store.commit(Change(replace(old)))
    assert not store.commit(removal)


@pytest.mark.parametrize("stale", ["put", "delete", "check", "absence"])
def test_a_change_is_all_or_nothing(store, stale):
    semaphore, doomed = put(store, Semaphore(job="a", incarnation="1"), run(2))
    old = replace(semaphore)
    put(store, semaphore)
    change = Change(run(1))
    change.deletes.append(doomed)
    if stale in ("put", "delete"):
        (change.puts if stale == "put" else change.deletes).append(old)
    else:
        change.checks.append((old.key, old.version if stale == "check" else 0))
    assert not store.commit(change)
    assert store.get_many([run(1).key, doomed.key, semaphore.key]) == [None, doomed, semaphore]


def test_checks_write_nothing(store):
    (semaphore,) = put(store, Semaphore(job="a", incarnation="1"))
    change = Change(run(1))
    change.checks += [(semaphore.key, semaphore.version), (("no", "thing"), 0)]
    assert store.commit(change)
    assert store.get_many([semaphore.key, ("no", "thing")]) == [semaphore, None]


def test_the_largest_transaction_is_taken(store):
    items = put(store, *(run(number) for number in range(TRANSACTION_ITEMS)))
    assert store.partition("runs#a", limit=1000) == items


def test_a_partition_is_read_between_exclusive_bounds(store):
    items = put(store, *(run(number) for number in range(6)), run(1, job="ab"))[:6]
    bounds = {"above": items[1].key[1], "below": items[5].key[1]}
    assert store.partition("runs#a", limit=10, **bounds) == items[2:5]
    assert store.partition("runs#a", limit=2, reverse=True, **bounds) == [items[4], items[3]]
    assert store.partition("runs#a", limit=2, above="z", below="a") == []


def test_the_listing_orders_runs_across_jobs(store):
    items = put(store, *(run(number, job=f"j{number * 7 % 5}") for number in range(40)))
    newest = store.index("listing", "runs", reverse=True, limit=25)
    rest = store.index("listing", "runs", reverse=True, below=newest[-1].order, limit=25)
    assert [entry.key for entry in newest + rest] == [item.key for item in reversed(items)]


def test_sparse_indexes_follow_an_item(store):
    (item,) = put(store, run(1, due_at=START))

    def seen():
        lanes = [
            lane for lane in ("queued", "running", MAINTENANCE) if store.due(lane, NEVER, limit=1)
        ]
        return lanes, len(store.index(FAILING, "failed", limit=5))

    assert seen() == (["queued"], 0)
    item.status = "timedOut"
    put(store, item)
    assert seen() == ([MAINTENANCE], 1)
    item.due_at = None
    put(store, item)
    assert seen() == ([], 1)


def test_due_items_are_paged_through_ties_and_changes(store):
    items = put(store, *(run(number, due_at=START + number // 20) for number in range(50)))
    seen, after = [], None
    while page := store.due("queued", START + 1, after=after, limit=7):
        seen += page
        after = page[-1]
        put(store, replace(store.get(after.key), due_at=None))
    assert seen == [(item.key, item.due_at) for item in items[:40]]


def test_a_batch_sees_its_own_writes(store):
    with store.batch():
        (item,) = put(store, run(1))
        assert store.get(item.key) == item
    assert store.get(item.key) == item


def test_a_copied_blob_outlives_its_source(ports):
    blobs = ports["blobs"]()
    blobs.put("one/a", b"first")
    blobs.put("one.more/a", b"other")
    blobs.copy("one/a", "two/a")
    blobs.copy("one/a", "two/a")
    blobs.put("one/a", b"second")
    assert blobs.get("one/a") == b"second"
    blobs.delete_folder("one")
    blobs.delete_folder("one")
    assert [blobs.get(f"{name}/a") for name in ("one", "one.more", "two")] == [
        None,
        b"other",
        b"first",
    ]
    with pytest.raises(NotFound):
        blobs.copy("one/a", "three/a")
    blobs.delete("two/a")
    blobs.delete("two/a")
    assert blobs.get("two/a") is None


def test_secrets_are_set_replaced_and_deleted(ports):
    secrets = ports["secrets"]()
    secrets.set("token", "one")
    secrets.set("token", "twö\n")
    assert (secrets.get("token"), secrets.get("other"), secrets.names()) == (
        "twö\n",
        None,
        ["token"],
    )
    assert [secrets.delete("token"), secrets.delete("token")] == [True, False]
    assert secrets.get("token") is None
