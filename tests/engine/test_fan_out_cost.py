"""What a fan-out and its gather read and write, by the item."""

import json
import random
from collections import Counter

import pytest

from testbed.backend import Backend
from tockwork.actions.attempt import Finished
from tockwork.engine.commands import control, reruns

JOBS = """
list: {}
each:
  schedule: { kind: afterParent, parent: list, forEach: $parent }
  notify: https://example.com/notices
total: { schedule: { kind: afterAll, parents: each } }
"""


def cost(items, order):
    """Writes by key, and the number of reads. Each item's end is dealt with before the next's."""
    backend, writes, reads = Backend(), Counter(), Counter()
    backend.apply(JOBS)
    store = backend.store
    commit, get, get_many = store.commit, store.get, store.get_many

    def counted_commit(change):
        writes.update([item.key for item in (*change.puts, *change.deletes)])
        writes.update([key for key, _ in change.checks])
        return commit(change)

    store.commit = counted_commit
    store.get = lambda key: reads.update([key]) or get(key)
    store.get_many = lambda keys, **options: reads.update(keys) or get_many(keys, **options)
    backend.outcomes = {
        "list": Finished("succeeded", output=json.dumps([*range(items)])),
        "each": None,
    }
    control.run_now(backend.engine, "list")
    backend.wait()
    order(backend.held)
    while backend.held:
        backend.finish(position=-1, output=backend.held[-1].attempt.data["item"])
    (total,) = backend.runs("total")
    assert backend.data(total, "parents.each") == [*range(items)]
    return writes, reads.total()


def test_ten_times_the_items_cost_ten_times_as_much_and_no_record_counts_them():
    def shuffle(held):
        random.Random(1).shuffle(held)

    (few, few_reads), (many, many_reads) = cost(1_000, shuffle), cost(10_000, shuffle)
    assert many.total() / 10_000 <= few.total() / 1_000 * 1.01
    assert many_reads / 10_000 <= few_reads / 1_000 * 1.5
    # The list's own run is written once for each page of its children.
    (_, pages), (_, others) = many.most_common(2)
    assert pages < 10_000 / 40 and others < 60


@pytest.mark.parametrize("order", [list.reverse, len], ids=["first to last", "last to first"])
def test_the_order_in_which_items_end_does_not_matter(order):
    writes, reads = cost(1_000, order)
    assert max(writes.values()) < 60 and reads < 20 * 1_000


def test_rerunning_one_item_reads_no_other():
    backend = Backend()
    backend.apply(JOBS)
    backend.outcomes = {"list": Finished("succeeded", output=json.dumps([*range(50)]))}
    control.run_now(backend.engine, "list")
    backend.wait()
    item, reads, get = backend.runs("each")[7], set(), backend.store.get
    backend.store.get = lambda key: reads.add(key) or get(key)
    again = reruns.rerun(backend.engine, item.id)
    assert {key for key in reads if key[0] == "runs#each"} <= {item.key, again.key}
