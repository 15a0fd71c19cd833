"""Each kind of watcher on its source, and what all watchers have in common."""

import pytest

from testbed.dovecot import PASSWORD, letter, running_dovecot
from testbed.loopback import reply
from testbed.services import Answer, Hostaway, Sheets, Telegram
from tockwork.errors import InvalidJobs


def events(backend, job, *keys):
    found = [backend.client.get_run(run["id"])["input"] for run in backend.runs(job)]
    return [tuple(event[key] for key in keys) if keys[1:] else event[keys[0]] for event in found]


@pytest.fixture
def bot(backend):
    with Telegram(lambda: backend.now) as bot:
        backend.client.set_secret("BOT", bot.token)
        bot.trigger = {"kind": "telegram-watch", "secret": "BOT", "chats": 7, "baseUrl": bot.url}
        yield bot


def test_the_first_poll_is_a_baseline_and_then_each_event_is_one_run(backend, bot):
    backend.delivers_twice = True
    bot.send("before")
    backend.apply({"reply": {"trigger": bot.trigger}})
    backend.wait("10s")
    bot.send("one")
    bot.send("two")
    bot.send("from a stranger", chat=8)
    backend.wait("1m")
    backend.outage()
    backend.wait("2m")
    assert events(backend, "reply", "text") == ["one", "two"]
    assert backend.history("reply") == ["08:01 succeeded"] * 2
    assert backend.runs()[0]["trigger"] == "telegram-watch"


def test_every_sets_the_period_and_when_filters(backend, bot):
    backend.apply(
        {"reply": {"trigger": bot.trigger | {"every": "10m", "when": "$input.text == 'go'"}}}
    )
    backend.wait("1s")
    bot.send("go")
    bot.send("stop")
    backend.wait("15m")
    assert backend.history("reply") == ["08:10 succeeded", "08:10 skipped filtered"]


def test_jobs_share_a_bot(backend, bot):
    backend.apply(
        {"a": {"trigger": bot.trigger}, "b": {"trigger": bot.trigger | {"chats": [7, 8]}}}
    )
    backend.wait("1m")
    bot.send("for both")
    bot.send("for b", chat=8)
    backend.wait("2m")
    assert events(backend, "a", "text") == ["for both"]
    assert events(backend, "b", "text") == ["for both", "for b"]


def test_a_pause_and_an_edit_keep_the_watchers_place(backend, bot):
    backend.apply({"reply": {"trigger": bot.trigger}})
    backend.wait("1s")
    backend.client.pause("reply")
    bot.send("meanwhile")
    backend.wait("1h")
    backend.apply({"reply": {"trigger": bot.trigger | {"every": "5m"}, "description": "edited"}})
    assert backend.runs() == []
    backend.client.resume("reply")
    backend.wait("5m")
    assert (events(backend, "reply", "text"), backend.outputs("reply")) == (["meanwhile"], ["done"])


def test_a_shared_bot_moves_on_so_a_paused_job_keeps_its_messages_for_a_rerun(backend, bot):
    backend.apply({"a": {"trigger": bot.trigger}, "b": {"trigger": bot.trigger}})
    backend.wait("1m")
    backend.client.pause("b")
    bot.send("meanwhile")
    backend.wait("2m")
    backend.client.resume("b")
    backend.wait("2m")
    assert events(backend, "a", "text") == events(backend, "b", "text") == ["meanwhile"]
    assert backend.only_run("b")["reason"] == "disabled"


def test_a_trial_shows_what_would_be_delivered_and_moves_nothing(backend, bot):
    backend.apply({"reply": {"trigger": bot.trigger}})
    backend.wait("1s")
    bot.send("hello")
    (sample,) = backend.client.test_trigger("reply")["events"]
    assert (sample["input"]["text"], backend.runs()) == ("hello", [])
    backend.wait("1m")
    assert backend.only_run("reply")["input"] == sample["input"]


def test_polls_that_keep_failing_show_back_off_notify_and_lose_nothing(backend, bot, service):
    backend.apply({"reply": {"trigger": bot.trigger, "notify": f"{service.url}/notices"}})
    backend.wait("1s")
    bot.outage, polls = Answer(502, b"<html>Bad gateway</html>"), len(bot.calls)
    bot.send("meanwhile")
    backend.wait("1m")
    assert "502" in backend.client.job("reply")["watcher"]["error"]
    assert service.posted("/notices") == []
    backend.wait("20m")
    assert backend.client.job("reply")["trouble"] == ["watcherFailing"]
    assert len(bot.calls) - polls < 6

    bot.outage = None
    backend.wait("15m")
    job = backend.client.job("reply")
    assert (job["trouble"], job["watcher"]["error"]) == ([], None)
    assert [one["occasion"] for one in service.posted("/notices")] == ["failed", "recovered"]
    assert events(backend, "reply", "text") == ["meanwhile"]


def test_one_polls_events_go_through_a_queue_in_order(backend, bot, service):
    action = {"kind": "http", "url": f"{service.url}/in", "json": "{{ $input.text }}"}
    backend.apply({"reply": {"trigger": bot.trigger, "concurrency": 1, "action": action}})
    backend.wait("1s")
    for text in "abcd":
        bot.send(text)
    backend.wait("1m")
    assert service.posted("/in") == list("abcd")


def test_a_deleted_jobs_source_is_left_alone(backend, bot):
    backend.apply({"reply": {"trigger": bot.trigger}})
    backend.wait("1s")
    backend.client.delete("reply")
    bot.calls.clear()
    backend.wait("10m")
    assert bot.calls == []


def test_an_s3_prefix_fires_for_new_and_changed_files_that_match(backend, account):
    s3 = account.client("s3")
    s3.create_bucket(Bucket="drop")
    s3.put_object(Bucket="drop", Key="in/old.csv", Body=b"1")
    backend.apply("load: {trigger: {kind: folder-watch, path: 's3://drop/in', pattern: '*.csv'}}")
    backend.wait("1s")
    for key in ("in/a b+é.csv", "in/notes.txt", "out/other.csv"):
        s3.put_object(Bucket="drop", Key=key, Body=b"1")
    backend.wait("1m")
    s3.put_object(Bucket="drop", Key="in/old.csv", Body=b"12")
    backend.wait("2m")
    assert events(backend, "load", "change", "name") == [
        ("created", "a b+é.csv"),
        ("updated", "old.csv"),
    ]


def test_a_local_file_fires_once_it_is_written_and_aws_refuses_a_local_folder(backend):
    (incoming := backend.folder / "incoming").mkdir()
    job = "load: {trigger: {kind: folder-watch, path: incoming}}"
    if backend.kind == "aws":
        with pytest.raises(InvalidJobs, match="s3://"):
            backend.apply(job)
        return
    backend.apply(job)
    backend.wait("1s")
    for size in (1, 2, 3):
        (incoming / "growing.csv").write_text("x" * size)
        backend.wait("1m")
    assert backend.runs() == []
    backend.wait("3m")
    assert events(backend, "load", "name", "size") == [("growing.csv", 3)]


@pytest.fixture(scope="module")
def dovecot():
    with running_dovecot("http://127.0.0.1:9/unused") as server:
        yield server


def test_each_new_mail_is_one_run_across_a_restart_and_stays_unread(backend, dovecot):
    user = f"billing-{backend.kind}"
    dovecot.deliver(user, letter("old"))
    backend.client.set_secret("MAIL", PASSWORD)
    backend.apply({"file": {"trigger": dovecot.trigger(user)}})
    backend.wait("1s")
    dovecot.deliver(user, letter("Invoice"), letter("Invoice"))
    backend.wait("2m")
    backend.outage("1h")
    dovecot.deliver(user, letter("Räkning"))
    backend.wait("3m")
    assert events(backend, "file", "subject") == ["Invoice", "Invoice", "Räkning"]
    with dovecot.open(user) as box:
        assert len(box.uids("UNSEEN")) == 4


def feed(*meetings):
    lines = [line for one in meetings for line in ("BEGIN:VEVENT", *one, "END:VEVENT")]
    return reply("\r\n".join(["BEGIN:VCALENDAR", "VERSION:2.0", *lines, "END:VCALENDAR"]).encode())


def test_a_calendar_fires_before_each_occurrence(backend, service):
    standup = "UID:1", "SUMMARY:Standup", "DTSTART:20270301T083000Z", "RRULE:FREQ=HOURLY;COUNT=2"
    service.answer("/feed", feed(standup))
    trigger = {"kind": "calendar-watch", "url": f"{service.url}/feed", "every": "10m"}
    backend.apply({"warm-up": {"trigger": trigger | {"on": "starting", "before": "10m"}}})
    backend.wait("90m")
    assert backend.history("warm-up") == ["08:20 succeeded", "09:20 succeeded"]


def test_a_calendars_changes_fire_and_a_failed_poll_cancels_nothing(backend, service):
    lunch, moved = [("UID:1", f"DTSTART:20270305T{hour}0000Z") for hour in (11, 12)]
    sign_in = reply(b"<html>Sign in</html>")
    service.answer("/feed", feed(), feed(lunch), sign_in, feed(lunch), feed(moved), feed())
    trigger = {"kind": "calendar-watch", "url": f"{service.url}/feed"}
    backend.apply({"sync": {"trigger": trigger | {"on": ["created", "updated", "cancelled"]}}})
    backend.wait("8m")
    assert events(backend, "sync", "change") == ["created", "updated", "cancelled"]


def test_a_sheet_fires_for_new_and_changed_rows_but_not_for_sorting(backend):
    with Sheets(lambda: backend.now) as sheets:
        sheets.rows[:] = [["Order", "Status"], ["1", "new"], ["2", "new"]]
        backend.client.set_secret("GOOGLE", sheets.key_file())
        trigger = {"kind": "sheet-watch", "url": sheets.link, "key": "Order"}
        backend.apply({"ship": {"trigger": trigger | {"secret": "GOOGLE", "baseUrl": sheets.url}}})
        backend.wait("1s")
        sheets.rows[1:] = [["3", "new"], ["2", "paid"], ["1", "new"]]
        backend.wait("2m")
    assert events(backend, "ship", "change", "key") == [("created", "3"), ("updated", "2")]


def test_hostaway_fires_for_a_booking_and_not_for_an_inquiry(backend):
    with Hostaway(lambda: backend.now) as hostaway:
        hostaway.save(1)
        hostaway.tokens["a-token"] = 0
        backend.client.set_secret("HOSTAWAY", "a-token")
        trigger = {"kind": "hostaway-watch", "secret": "HOSTAWAY", "baseUrl": hostaway.url}
        backend.apply({"clean": {"trigger": trigger}})
        backend.wait("1s")
        hostaway.save(2)
        hostaway.save(3, status="inquiry")
        backend.wait("1m")
        assert events(backend, "clean", "id") == [2]
        hostaway.save(3, status="new")
        hostaway.save(2, status="cancelled")
        backend.wait("2m")
    assert events(backend, "clean", "id") == [2, 3]
