import pytest

from tests.triggers.watcher import Watcher, compiled, pick, refusal
from tockwork.schedule.instants import DAY, SECOND

TRIGGER = {"kind": "telegram-watch", "secret": "BOT", "chats": 7}


@pytest.fixture
def watcher(telegram, clock):
    return Watcher(TRIGGER | {"baseUrl": telegram.url}, clock, secrets={"BOT": telegram.token})


def test_only_messages_after_the_baseline_fire(telegram, watcher):
    for number in range(150):
        telegram.send(f"old {number}")
    watcher.started()
    telegram.send("/start é")
    telegram.send(None, caption="a photo", photo=[{"file_id": "f"}])
    telegram.send("edited", kind="edited_message")
    first, second = watcher.poll()
    assert (first["text"], first["chat"]["id"]) == ("/start é", 7)
    assert first["sentAt"] == "2027-03-01T12:00:00.000Z"
    assert (second["text"], second["photo"]) == ("a photo", [{"file_id": "f"}])
    assert watcher.is_idle()


def test_a_trial_before_the_baseline_discards_nothing(telegram, watcher):
    telegram.send("one")
    telegram.send("two")
    assert watcher.peek(trial=True).events == []
    assert len(telegram.queue) == 2


def test_a_backlog_is_never_confirmed_before_it_is_stored(telegram, watcher):
    watcher.started()
    for number in range(230):
        telegram.send(str(number))
    texts, more = [], []
    for _ in range(3):
        lost = watcher.peek()
        texts += pick(watcher.poll(), "text")
        assert watcher.last.events == lost.events
        more.append(watcher.last.more)
    assert texts == [str(number) for number in range(230)]
    assert more == [True, True, False]


def test_jobs_share_a_bot_and_each_hears_its_own_chats(telegram, watcher):
    group = -1_002_345_678_901_234
    watcher.listeners["team"] = compiled(TRIGGER | {"chats": [7, group, "@News"]}).fields
    watcher.started()
    telegram.send("both")
    telegram.send("group", group)
    telegram.send("post", -5, kind="channel_post", username="nEws")
    telegram.send("stranger", 99)
    watcher.poll()
    assert [(event.input["text"], event.jobs) for event in watcher.last.events] == [
        ("both", ("watcher", "team")),
        ("group", ("team",)),
        ("post", ("team",)),
    ]
    assert "chat 99" in watcher.last.note
    watcher.listeners["open"] = compiled(TRIGGER | {"chats": "Any"}).fields
    telegram.send("stranger", 99)
    assert watcher.peek().events[0].jobs == ("open",)


def test_a_bot_is_one_source_whatever_the_job_and_chats():
    assert compiled(TRIGGER, job="a").source == compiled(TRIGGER | {"chats": 8}, job="b").source
    assert compiled(TRIGGER).source != compiled(TRIGGER | {"secret": "OTHER"}).source


def test_lower_ids_after_a_silent_week_are_not_lost(telegram, watcher, clock):
    telegram.send("old")
    watcher.started()
    assert watcher.poll(after=8 * DAY) == []
    telegram.next_id = 15
    telegram.send("back")
    assert pick(watcher.poll(), "text") == ["back"]
    assert watcher.is_idle()


def test_a_renewed_token_keeps_its_place_and_another_bot_starts_anew(telegram, watcher):
    watcher.started()
    telegram.send("kept")
    watcher.secrets["BOT"] = telegram.token = "4242:renewed"
    assert pick(watcher.poll(), "text") == ["kept"]
    telegram.send("the other bot's past")
    watcher.secrets["BOT"] = telegram.token = "5151:another"
    assert watcher.poll() == []
    assert "another bot" in watcher.last.note


def test_failures(telegram, watcher):
    watcher.started()
    telegram.has_webhook = True
    assert "while webhook is active" in str(watcher.failure())
    telegram.has_webhook = False
    for _ in range(29):
        watcher.peek()
    assert watcher.failure().retry_after == 7 * SECOND
    watcher.secrets["BOT"] = "4242:wrong"
    assert str(watcher.failure()) == "Telegram refused the credential (HTTP 401: Unauthorized)."
    watcher.secrets["BOT"] = "../other?x"
    assert "not a bot token" in str(watcher.failure())
    watcher.secrets.clear()
    assert "tockwork secret set BOT" in str(watcher.failure())


def test_fields():
    assert "chats" in refusal({"kind": "telegram-watch", "secret": "BOT"})
    assert "at least one" in refusal(TRIGGER | {"chats": []})
    assert "its @name" in refusal(TRIGGER | {"chats": "my group"})
    assert "name of a secret" in refusal(TRIGGER | {"secret": "4242:AAE"})


def test_a_group_is_followed_when_it_becomes_a_supergroup(telegram, watcher):
    watcher.listeners["watcher"] = watcher.listeners["watcher"] | {"chats": ["-55"]}
    watcher.started()
    telegram.migrate(-55, -100_777)
    telegram.migrate(-66, -100_888)
    telegram.send("at once", -100_777)
    assert pick(watcher.poll(), "text") == ["at once"]
    assert "-55 is now the supergroup -100777" in watcher.last.note
    assert watcher.poll(after=30 * DAY) == []
    telegram.send("later", -100_777)
    telegram.send("stranger", -100_888)
    assert pick(watcher.poll(), "text") == ["later"]


def test_notices_start_no_run_and_messages_without_text_do(telegram, watcher):
    watcher.started()
    for notice in ("new_chat_members", "left_chat_member", "pinned_message", "video_chat_started"):
        telegram.send(None, **{notice: {}})
    for content in ("sticker", "location", "successful_payment"):
        telegram.send(None, **{content: {}}, kept=content)
    assert pick(watcher.poll(), "kept") == ["sticker", "location", "successful_payment"]


def test_a_command_is_the_same_with_the_name_of_the_bot(telegram, watcher):
    watcher.started()
    entities = [
        {"type": "bot_command", "offset": 0, "length": 14},
        {"type": "bold", "offset": 15, "length": 3},
    ]
    telegram.send("/report@my_bot now", entities=entities)
    for text in ("/report@My_Bot", "/report@my_bot2", "ask /report@my_bot"):
        telegram.send(text)
    first, *others = watcher.poll()
    assert first["text"] == "/report now"
    assert pick(first["entities"], "offset", "length") == [(0, 7), (8, 3)]
    assert pick(others, "text") == ["/report", "/report@my_bot2", "ask /report@my_bot"]


def test_an_update_that_cannot_be_read_is_named_and_holds_up_no_other(telegram, watcher):
    watcher.started()
    telegram.send("odd", date=None)
    telegram.send("fine")
    assert pick(watcher.poll(), "text") == ["fine"]
    assert "update 9000" in watcher.last.note
