"""Claims that had not begun when a server was killed."""

import pytest

from testbed.backend import Backend
from tockwork.backends.local.claim_journal import ClaimJournal
from tockwork.engine.commands import control, dispatch, recovery
from tockwork.worker.journal_line import is_unbegun


@pytest.fixture
def open_journal(tmp_path):
    def opened(boot="one"):
        if boot:
            (tmp_path / boot).write_text(f"{boot}\n")
        return ClaimJournal(tmp_path / "ledger", tmp_path / (boot or "no-boot-id"))

    return opened


def tokens(start, count):
    return [f"{number:012x}" for number in range(start, start + count)]


def test_a_claim_that_began_is_never_reported_however_the_ring_turns(open_journal):
    journal, begun = open_journal(), set()
    journal.start()
    for start in range(0, 5000, 250):
        batch = tokens(start, 250)
        for token, begin in list(zip(batch, journal.enter(batch), strict=True))[::2]:
            begin()
            begun.add(token)
        left = open_journal().left_unbegun()
        assert left >= set(batch[1::2]) and left.isdisjoint(begun)


def test_a_line_that_has_gone_to_another_claim_no_longer_counts_as_unbegun(open_journal):
    journal = open_journal()
    (line,) = journal.enter(tokens(0, 1))
    assert is_unbegun(line)
    line()
    assert not is_unbegun(line)
    later = journal.enter(tokens(1, 4096))[0]
    assert later.at == line.at and is_unbegun(later) and not is_unbegun(line)


@pytest.mark.parametrize(("wrote", "reads"), [("one", "two"), (None, None)])
def test_it_is_not_believed_after_a_reboot_or_where_one_cannot_be_told(open_journal, wrote, reads):
    journal = open_journal(wrote)
    journal.start()
    journal.enter(tokens(0, 3))
    assert open_journal(reads).left_unbegun() == set()


@pytest.mark.parametrize(
    "semaphore", [{"minDelay": "1h"}, {"overlap": "queue"}, {"overlap": "skip"}]
)
def test_a_claim_that_is_taken_back_runs_as_if_for_the_first_time(semaphore):
    backend = Backend()
    backend.apply({"a": semaphore, "begun": {}})
    backend.outcomes = {"a": None, "begun": None}
    for job in ("a", "begun"):
        control.run_at(backend.engine, job, 0)
    backend.wait("1s")
    recovery.release_claims(backend.engine, {backend.held[0].run.claim})
    recovery.recover(backend.engine)
    backend.outcomes = {}
    backend.wait()
    assert [(run.status, run.attempt) for run in backend.runs()] == [
        ("succeeded", 1),
        ("interrupted", 1),
    ]
    assert backend.runs("a")[0].started_at == backend.now


def test_taking_a_claim_back_wakes_the_older_run_that_waited_behind_it():
    backend = Backend()
    backend.apply({"a": {"overlap": "queue"}})
    backend.outcomes["a"] = None
    control.run_at(backend.engine, "a", backend.now + 1000)
    late = backend.timer_queue.take(backend.now + 1000)
    backend.now += 2000
    control.run_now(backend.engine, "a")
    backend.work(dispatch.dispatch(backend.engine, backend.timer_queue.take(backend.now)))
    assert dispatch.dispatch(backend.engine, late) is None
    recovery.release_claims(backend.engine, {backend.held[0].run.claim})
    backend.outcomes = {}
    backend.wait()
    assert [run.status for run in backend.runs()] == ["succeeded", "succeeded"]
