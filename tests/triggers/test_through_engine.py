"""What the engine adds to every trigger, shown with a real watcher and real webhook events."""

import pytest

from testbed.rivals import before_next_commit
from testbed.services import SIGN_IN_PAGE, Answer
from tests.triggers.watcher import BackendOnClock
from tockwork.engine.commands import catalog, events, watching
from tockwork.engine.queries import job_views
from tockwork.schedule.instants import MINUTE
from tockwork.triggers import webhook
from tockwork.triggers.calls import Call
from tockwork.worker import tasks


@pytest.fixture
def backend(clock, telegram):
    backend = BackendOnClock(clock)
    backend.secrets["BOT"] = telegram.token
    return backend


@pytest.fixture
def bot(telegram):
    def bot(notify=None, **fields):
        trigger = {"kind": "telegram-watch", "secret": "BOT", "chats": 7, "baseUrl": telegram.url}
        return {"trigger": trigger | fields, "notify": notify}

    return bot


def start(backend, **jobs):
    backend.apply(jobs)
    backend.wait()


def heard(backend, job):
    runs = backend.runs(job)
    return [(backend.data(run, "input")["text"], run.reason or run.status) for run in runs]


def watch_of(backend, job):
    return job_views.states(backend.engine, [backend.engine.job(job)], recent=1)[0].watch


def minutes_of_polls(backend, duration):
    began, minutes, perform = backend.now, [], backend.on_poll
    backend.on_poll = lambda poll: (minutes.append((backend.now - began) // MINUTE), perform(poll))
    backend.wait(duration)
    backend.on_poll = perform
    return minutes


def test_when_filters_events(backend, bot, telegram):
    start(backend, reply=bot(when="$input.reply_to_message.text == 'ok?'"))
    telegram.send("yes", reply_to_message={"text": "ok?"})
    telegram.send("false", reply_to_message={"text": "other"})
    telegram.send("missing")
    backend.wait("1m")
    assert heard(backend, "reply") == [
        ("yes", "succeeded"),
        ("false", "filtered"),
        ("missing", "filtered"),
    ]


def test_failing_polls_show_back_off_notify_once_and_lose_nothing(backend, bot, telegram):
    start(backend, reply=bot(notify={"to": ["ops@example.com"]}))
    telegram.outage = Answer(200, SIGN_IN_PAGE)
    telegram.send("during the outage")
    assert minutes_of_polls(backend, "3m") == [1, 2]
    assert "a web page in place of data" in watch_of(backend, "reply").error
    assert backend.sent == []
    assert minutes_of_polls(backend, "45m") == [1, 5, 13, 28, 43]
    [notice] = backend.sent
    assert notice.message.occasion == "failed" and "web page" in notice.message.error

    telegram.outage = None
    assert minutes_of_polls(backend, "15m") == [13, 14, 15]
    assert heard(backend, "reply") == [("during the outage", "succeeded")]
    assert [notice.message.occasion for notice in backend.sent] == ["failed", "recovered"]
    assert watch_of(backend, "reply").error is None


def test_the_wait_that_a_service_asks_for_is_kept(backend, bot, telegram):
    start(backend, reply=bot())
    telegram.outage = Answer(429, {"ok": False, "parameters": {"retry_after": 1200}})
    assert minutes_of_polls(backend, "30m") == [1, 21]


def test_a_paused_watcher_keeps_its_place(backend, bot, telegram):
    start(backend, reply=bot())
    catalog.set_paused(backend.engine, "reply", True)
    telegram.send("while paused")
    assert minutes_of_polls(backend, "1h") == []
    catalog.set_paused(backend.engine, "reply", False)
    backend.wait()
    assert heard(backend, "reply") == [("while paused", "succeeded")]


def test_a_pause_during_a_poll_leaves_its_events_for_the_resume(backend, bot, telegram):
    start(backend, reply=bot())
    telegram.send("in flight")
    perform, backend.on_poll = backend.on_poll, backend.held.append
    backend.wait("1m")
    catalog.set_paused(backend.engine, "reply", True)
    perform(backend.held.pop())
    assert heard(backend, "reply") == []
    backend.on_poll = perform
    catalog.set_paused(backend.engine, "reply", False)
    backend.wait()
    assert heard(backend, "reply") == [("in flight", "succeeded")]


def test_a_worker_that_outlives_its_lease_moves_nothing_back(backend, bot, telegram):
    start(backend, reply=bot())
    telegram.send("one")
    perform, backend.on_poll = backend.on_poll, backend.held.append
    backend.wait("5m")
    [slow] = backend.held
    stale = tasks.poll(slow.jobs, slow.position, backend.now, backend.secrets)
    backend.on_poll = perform
    telegram.send("two")
    backend.wait("15m")
    position = watch_of(backend, "reply").position
    watching.finish(backend.engine, slow, stale)
    assert watch_of(backend, "reply").position == position
    assert heard(backend, "reply") == [("one", "succeeded"), ("two", "succeeded")]


def test_jobs_that_share_a_bot_share_its_polls(backend, bot, telegram):
    start(backend, mine=bot(), team=bot(chats=[7, 8], every="5m"), idle=bot())
    catalog.set_paused(backend.engine, "idle", True)
    backend.wait()
    telegram.send("both")
    telegram.send("group", 8)
    assert minutes_of_polls(backend, "3m") == [1, 2, 3]
    assert heard(backend, "mine") == [("both", "succeeded")]
    assert heard(backend, "team") == [("both", "succeeded"), ("group", "succeeded")]
    assert heard(backend, "idle") == [("both", "disabled")]


def test_a_backlog_is_delivered_at_once_and_in_order(backend, bot, telegram):
    start(backend, reply=bot())
    for number in range(230):
        telegram.send(str(number))
    assert minutes_of_polls(backend, "1m") == [1, 1, 1]
    assert [text for text, _ in heard(backend, "reply")] == [str(number) for number in range(230)]


def test_an_edit_keeps_the_place_and_a_recreated_job_starts_clean(backend, bot, telegram):
    start(backend, reply=bot())
    telegram.send("before the edit")
    start(backend, reply=bot(chats=[7, 8], every="2m"))
    backend.wait("2m")
    assert heard(backend, "reply") == [("before the edit", "succeeded")]
    telegram.send("before the job")
    catalog.delete(backend.engine, "reply")
    start(backend, reply=bot())
    backend.wait("2m")
    assert heard(backend, "reply") == []


def test_a_poll_of_an_unchanged_folder_writes_no_state(backend, tmp_path):
    for number in range(500):
        (tmp_path / str(number)).touch()
    start(backend, files={"trigger": {"kind": "folder-watch", "path": str(tmp_path)}})
    [stored] = backend.engine.blobs.contents
    assert len(minutes_of_polls(backend, "5m")) == 5
    assert list(backend.engine.blobs.contents) == [stored] and backend.runs() == []


def test_a_delivery_that_is_repeated_or_raced_is_one_run(backend):
    start(backend, hook={"trigger": {"kind": "webhook"}})

    def deliver(key):
        call = Call("POST", b"{}", {"idempotency-key": key}, {"token": "right"}, backend.now)
        event = webhook.receive({}, call, "right").event
        answers.append(events.receive(backend.engine, backend.engine.job("hook"), event))

    answers = []
    before_next_commit(backend, lambda: deliver("a"))
    deliver("a")
    backend.wait("20d")
    deliver("a")
    deliver("b")
    assert [run.id for run in backend.runs()] == answers[2:]
    assert answers[0] == answers[1] == answers[2]
