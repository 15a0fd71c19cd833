"""Claims that had not begun, or had just ended, when a server was killed."""

import pytest

from testbed.backend import Backend
from tockwork.actions.attempt import Finished
from tockwork.backends.local.claim_journal import ClaimJournal
from tockwork.engine.commands import catalog, control, dispatch, recovery
from tockwork.limits import MB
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
    journal.note_outcome("ended", 1, Finished("succeeded"))
    assert open_journal(reads).left_unbegun() == set()
    assert open_journal(reads).left_ended() == {}


def test_the_journal_of_an_earlier_release_still_gives_its_claims(open_journal, tmp_path):
    (tmp_path / "ledger").write_text("one\n" + "-bc".ljust(16) + "def".ljust(1023 * 16))
    assert "def" in open_journal().left_unbegun() and open_journal().left_ended() == {}


def test_outcomes_are_kept_whole_or_not_at_all(open_journal, tmp_path):
    journal, failed = open_journal(), Finished("failed", None, "no", log="é\n", retry_after=None)
    journal.start()
    journal.note_outcome("first", 5, failed)
    journal.note_outcome("large", 6, Finished("succeeded", log="x" * MB))
    journal.note_outcome("torn", 7, Finished("succeeded", '"whole"'))
    assert open_journal().left_ended().keys() == {"first", "torn"}

    content = (tmp_path / "ledger").read_bytes()
    (tmp_path / "ledger").write_bytes(content.replace(b"whole", b"wh\0\0\0"))
    assert open_journal().left_ended() == {"first": (5, failed)}


def test_outcomes_that_are_stored_leave_room_for_more(open_journal):
    journal = open_journal()
    journal.start()
    for token in tokens(0, 5):
        journal.forget_outcomes()
        journal.note_outcome(token, 1, Finished("succeeded", log="x" * (MB // 2)))
    assert open_journal().left_ended().keys() == {token}


def test_an_outcome_from_the_journal_counts_as_if_it_had_been_stored_at_once():
    backend = Backend()
    child = {"schedule": {"kind": "afterParent", "parent": "ended"}}
    retried = {"retry": {"count": 1}, "overlap": "skip"}
    backend.apply({"ended": retried, "early": {}, "running": {}, "child": child})
    backend.outcomes = dict.fromkeys(("ended", "early", "running"))
    for job in backend.outcomes:
        control.run_now(backend.engine, job)
    backend.wait()
    began, claims = backend.now, {one.run.job: one.run.claim for one in backend.held}
    backend.now += 9000
    outcome = Finished("succeeded", "7", log="done\n")
    ended = {claims["ended"]: (began + 2000, outcome), claims["early"]: (0, outcome)}
    recovery.store_outcomes(backend.engine, ended | {"stored": (began, Finished("failed"))})
    recovery.recover(backend.engine)
    backend.wait("1h")
    assert {run.job: (run.status, run.finished_at - began) for run in backend.runs()} == {
        "ended": ("succeeded", 2000),
        "early": ("succeeded", 0),
        "running": ("interrupted", 9000),
        "child": ("succeeded", 9000),
    }
    assert [run.data["log"] for run in backend.runs("ended")] == ["done\n"]
    assert backend.runs("child")[0].data["parent"] == "7"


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


@pytest.mark.parametrize("reason", ["requested", "deleted"])
def test_a_claim_that_is_taken_back_too_late_to_run_is_cancelled_and_not_retried(reason):
    backend = Backend()
    backend.apply({"a": {"retry": {"count": 1}}})
    backend.outcomes["a"] = None
    run = control.run_now(backend.engine, "a")
    backend.wait()
    if reason == "deleted":
        catalog.delete(backend.engine, "a")
    else:
        control.cancel(backend.engine, run.id)
    recovery.release_claim(backend.engine, backend.held[0].run)
    backend.wait("1h")
    assert [(one.status, one.reason) for one in backend.runs()] == [("cancelled", reason)]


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
