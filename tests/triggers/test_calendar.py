import pytest

from tests.triggers.services import ics
from tests.triggers.watcher import Watcher, pick, refusal
from tockwork.schedule.instants import DAY, HOUR, MINUTE, from_iso
from tockwork.triggers import feed

CHANGES = ["created", "updated", "cancelled"]
# The clock starts on Monday 1 March 2027 at 12:00 UTC. Helsinki moves from +2 to +3 on 28 March.
LUNCH = "UID:lunch\nSUMMARY:Lunch\nDTSTART:20270301T130000Z\nDTEND:20270301T140000Z"
WEEKLY = (
    "UID:weekly\nSUMMARY:Weekly\nDTSTART;TZID=Europe/Helsinki:20270202T090000\nDURATION:PT1H\n"
    "RRULE:FREQ=WEEKLY"
)
SKIP_9TH = "\nEXDATE;TZID=Europe/Helsinki:20270309T090000"


def override(day, start, more=""):
    original = f"RECURRENCE-ID;TZID=Europe/Helsinki:2027{day}T090000"
    return f"UID:weekly\nSUMMARY:Weekly\n{original}\nDTSTART:2027{start}00Z\nDURATION:PT1H{more}"


@pytest.fixture
def publish(document):
    def publish(*events, **options):
        document.content = ics(*events, **options)

    publish()
    return publish


@pytest.fixture
def watch(document, publish, clock):
    def watch(zone="UTC", limit=1000, **fields):
        trigger = {"kind": "calendar-watch", "url": document.url, **fields}
        return Watcher(trigger, clock, zone=zone, limit=limit).started()

    return watch


def until(watcher, moment):
    return watcher.poll(after=from_iso(f"2027-{moment}Z") - watcher.clock.now)


def starts(inputs):
    return [start[5:16] for start in pick(inputs, "start")]


def changes(watcher, **options):
    return [(one["change"], one["start"][5:16]) for one in watcher.poll(**options)]


def test_an_event_fires_once_when_it_is_about_to_start(publish, watch):
    publish(
        LUNCH + "\nLOCATION:Caf\\, é\nDESCRIPTION:two\\nli\n nes\nORGANIZER:MAILTO:Host@example.com"
        "\nATTENDEE;CN=B:mailto:b@example.com\nATTENDEE:mailto:a@example.com"
    )
    watcher = watch(before="15m")
    assert watcher.is_idle()
    assert until(watcher, "03-01T12:44:59") == []
    assert until(watcher, "03-01T12:45") == [
        {
            "change": "starting",
            "uid": "lunch",
            "summary": "Lunch",
            "start": "2027-03-01T13:00:00.000Z",
            "end": "2027-03-01T14:00:00.000Z",
            "allDay": False,
            "recurring": False,
            "description": "two\nlines",
            "location": "Caf, é",
            "url": "",
            "organizer": "host@example.com",
            "attendees": ["a@example.com", "b@example.com"],
        }
    ]
    assert [watcher.poll(after=7 * MINUTE) for _ in range(12)] == [[]] * 12


def test_recurrences_follow_the_clock_change_with_their_exceptions(publish, watch):
    cancelled = override("0323", "0323T0700", "\nSTATUS:CANCELLED")
    publish(
        WEEKLY + SKIP_9TH + "\nRDATE:20270304T100000Z", override("0316", "0317T1500"), cancelled
    )
    watcher = watch(limit=3)
    assert starts(until(watcher, "03-31T00:00")) == ["03-02T07:00", "03-04T10:00", "03-17T15:00"]
    assert watcher.last.more
    assert starts(watcher.poll()) == ["03-30T06:00"]


@pytest.mark.parametrize(
    ("start", "head", "instant"),
    [
        (";VALUE=DATE:20270329", "", "03-28T21:00"),
        (":20270302T090000", "", "03-02T07:00"),
        (":20270302T090000", "X-WR-TIMEZONE:America/New_York\n", "03-02T14:00"),
        (";TZID=Europe/Helsinki:20270328T033000", "", "03-28T01:30"),
        (";TZID=Europe/Helsinki:20271031T033000", "", "10-31T00:30"),
        (";TZID=Eastern Standard Time:20270315T090000", "", "03-15T13:00"),
        (
            ";TZID=Office:20270302T090000",
            "BEGIN:VTIMEZONE\nTZID:Office\nBEGIN:STANDARD\nDTSTART:19700101T000000\n"
            "TZOFFSETFROM:+0530\nTZOFFSETTO:+0530\nEND:STANDARD\nEND:VTIMEZONE\n",
            "03-02T03:30",
        ),
    ],
    ids=["all day", "floating", "feed's zone", "gap", "repeated hour", "Windows name", "own zone"],
)
def test_the_instant_at_which_an_event_starts(publish, watch, clock, start, head, instant):
    publish(f"UID:a\nDTSTART{start}", head=head)
    watcher = watch("Europe/Helsinki")
    assert watcher.poll(after=from_iso(f"2027-{instant}Z") - clock.now - 1) == []
    assert len(watcher.poll(after=1)) == 1


def test_whole_days_are_dates(publish, watch):
    publish("UID:a\nDTSTART;VALUE=DATE:20200302\nRRULE:FREQ=YEARLY")
    inputs = watch("Pacific/Auckland").poll(after=366 * DAY)
    assert pick(inputs, "start", "end", "allDay") == [("2028-03-02", "2028-03-03", True)]


def test_an_event_moved_after_it_fired_fires_again_but_an_edited_one_does_not(publish, watch):
    publish(LUNCH)
    watcher = watch(before="30m")
    assert len(until(watcher, "03-01T12:30")) == 1
    publish(LUNCH + "\nLOCATION:Upstairs")
    assert watcher.poll() == []
    publish(LUNCH.replace("T130000", "T133000"))
    assert watcher.poll() == []
    assert starts(until(watcher, "03-01T13:00")) == ["03-01T13:30"]


def test_a_late_entry_fires_and_one_in_the_past_does_not(publish, watch):
    watcher = watch()
    assert until(watcher, "03-01T13:10") == []
    publish(LUNCH, "UID:log\nDTSTART:20270301T121000Z\nDURATION:PT5H")
    assert pick(watcher.poll(), "uid") == ["lunch"]


def test_the_life_of_a_lone_event(publish, watch):
    watcher = watch(on=CHANGES)
    far = LUNCH.replace("20270301", "20290601")
    for events, expected in [
        ([far], [("created", "06-01T13:00")]),
        ([far + "\nDTSTAMP:20270301T120100Z\nSEQUENCE:4"], []),
        ([LUNCH], [("updated", "03-01T13:00")]),
        ([far], [("updated", "06-01T13:00")]),
        ([LUNCH], [("updated", "03-01T13:00")]),
        ([LUNCH + "\nSTATUS:Cancelled"], [("cancelled", "03-01T13:00")]),
        ([LUNCH], [("created", "03-01T13:00")]),
        ([], [("cancelled", "03-01T13:00")]),
        ([], []),
    ]:
        publish(*events)
        assert changes(watcher) == expected
    assert watcher.is_idle()


def test_changes_to_occurrences(publish, watch):
    watcher = watch(on=CHANGES, ahead="21d")
    publish(WEEKLY)
    assert changes(watcher) == [("created", f"03-{day}T07:00") for day in ("02", "09", "16")]
    publish(WEEKLY + SKIP_9TH, override("0316", "0317T1500"))
    assert changes(watcher) == [("updated", "03-17T15:00"), ("cancelled", "03-09T07:00")]
    publish(WEEKLY + SKIP_9TH, override("0316", "0901T1500"))
    assert changes(watcher) == [("updated", "09-01T15:00")]
    publish(WEEKLY + SKIP_9TH, override("0316", "0901T1500", "\nSTATUS:CANCELLED"))
    assert changes(watcher) == [("cancelled", "09-01T15:00")]


def test_the_passing_of_time_is_no_change(publish, watch):
    moved = override("0413", "0414T1500")
    publish(WEEKLY, moved, LUNCH)
    watcher = watch(on=CHANGES, ahead="14d")
    assert watcher.poll(after=3 * HOUR) == []
    publish(WEEKLY, moved)
    assert [watcher.poll(after=5 * DAY) for _ in range(12)] == [[]] * 12
    publish(WEEKLY + "\nEXDATE:20270511T060000Z", moved)
    assert changes(watcher, after=DAY) == [("cancelled", "05-11T06:00")]


@pytest.mark.parametrize(
    "spoilt",
    [
        LUNCH.replace("20270301T130000Z", "soon"),
        LUNCH.replace("DTSTART:20270301T130000Z", "DTSTART;TZID=Nowhere:20270301T130000"),
        LUNCH.replace("DTSTART", "X-START"),
        LUNCH + "\nRRULE:FREQ=SOMETIMES",
        LUNCH + "\nRRULE:FREQ=SECONDLY",
        LUNCH + "\nRRULE:FREQ=DAILY;INTERVAL=0",
        LUNCH + "\nRRULE:FREQ=HOURLY;BYSETPOS=5",
    ],
)
def test_a_spoilt_event_is_not_cancelled_and_holds_up_no_other(publish, watch, spoilt):
    publish(LUNCH)
    watcher = watch(on=CHANGES)
    publish(spoilt, "SUMMARY:No UID\nDTSTART:20270305T100000Z")
    assert pick(watcher.poll(), "change", "summary") == [("created", "No UID")]
    assert "'Lunch'" in watcher.last.note
    assert watcher.is_idle()


@pytest.mark.parametrize("content", [b"", b"{}", ics(LUNCH)[:-15], ics(LUNCH)[:70]])
def test_a_broken_feed_cancels_nothing(publish, watch, document, content):
    publish(LUNCH)
    watcher = watch(on="cancelled")
    document.content = content
    assert "not a complete iCalendar" in str(watcher.failure())


@pytest.mark.parametrize(
    "save",
    [
        lambda content: b"\xef\xbb\xbf" + content,
        lambda content: content.replace(b"\r\n", b"\n"),
        lambda content: content.replace(b"\r\n", b" \r"),
        lambda content: content.replace(b"\r\n", b"\r\n\r\n"),
        lambda content: content.replace(b"\xc3", b"\xc3\r\n "),
        lambda content: content.replace(b"DTSTART", b"dtstart").replace(b"VEVENT", b"vevent"),
    ],
    ids=["BOM", "LF", "spaces and CR", "blank lines", "a fold inside a letter", "lower case"],
)
def test_a_feed_as_programs_save_it(publish, watch, document, save):
    publish(LUNCH + "\nLOCATION:Café")
    watcher = watch(on=CHANGES)
    document.content = save(document.content)
    assert watcher.is_idle() and watcher.last.note is None


@pytest.mark.parametrize("slip", ["RRULE:", "DURATION:P0D"])
def test_a_common_slip_changes_nothing(publish, watch, slip):
    publish(LUNCH)
    watcher = watch(on=CHANGES)
    publish(f"{LUNCH}\n{slip}")
    assert watcher.is_idle() and watcher.last.note is None


@pytest.mark.parametrize(
    ("limit", "words"),
    [("OCCURRENCES", "more than 0 occurrences"), ("EXPANSION_SECONDS", "too long")],
)
def test_limits(publish, watch, monkeypatch, limit, words):
    publish(WEEKLY)
    watcher = watch(on=CHANGES)
    monkeypatch.setattr(feed, limit, 0)
    assert words in str(watcher.failure())


def test_a_secret_address(publish, document, clock):
    trigger = {"kind": "calendar-watch", "secret": "FEED", "on": CHANGES}
    watcher = Watcher(trigger, clock, secrets={"FEED": f"{document.url}/private-1.ics"}).started()
    publish(LUNCH)
    watcher.secrets["FEED"] = f"{document.url}/another.ics"
    assert watcher.poll() == [] and "starts anew" in watcher.last.note
    watcher.secrets["FEED"] = "private-1"
    assert "not a web address" in str(watcher.failure())


def test_fields(clock):
    trigger = {"kind": "calendar-watch", "url": "webcal://example.com/a.ics"}
    assert Watcher(trigger, clock).listeners["watcher"]["url"] == "https://example.com/a.ics"
    assert "either `url`" in refusal({"kind": "calendar-watch"})
    assert "must begin with https://" in refusal(trigger | {"url": "ftp://example.com/a.ics"})
    assert "host or port" in refusal(trigger | {"url": "https://example.com:port/a.ics"})
    assert "two jobs" in refusal(trigger | {"on": ["starting", "created"]})
    assert "goes with `on: starting`" in refusal(trigger | {"on": "created", "before": "5m"})
    assert "two years" in refusal(trigger | {"before": "999d"})
