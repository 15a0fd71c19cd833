import pytest

from testbed.services import ics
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
        lambda content: content.decode().encode("utf-16"),
        lambda content: ics().strip() + content,
        lambda content: content.replace(b"PRODID", b"X-WR-CALDESC:one\r\nand two\r\nPRODID"),
        lambda content: b"<!-- cached -->\n" + content.strip() + b"<!-- in 0.2 s -->\n<p>",
        lambda content: content.replace(b"PRODID", b"BEGIN:VTIMEZONE\nEND:VTIMEZONE\nPRODID"),
        lambda content: content.replace(b"END:VEVENT", b""),
    ],
    ids=[
        "BOM",
        "LF",
        "spaces and CR",
        "blank lines",
        "a fold inside a letter",
        "lower case",
        "UTF-16",
        "two calendars",
        "raw line break",
        "HTML comments",
        "empty zone",
        "no END",
    ],
)
def test_a_feed_as_programs_save_it(publish, watch, document, save):
    publish(LUNCH + "\nLOCATION:Café")
    watcher = watch(on=CHANGES)
    document.content = save(document.content)
    assert watcher.is_idle() and watcher.last.note is None


@pytest.mark.parametrize(
    "slip",
    [
        "RRULE:",
        "DURATION:P0D",
        "EXDATE:",
        "EXDATE;VALUE=DATE:",
        "RDATE:",
        "RECURRENCE-ID:",
        "SEQUENCE:",
    ],
)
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


def zone(name, offset):
    return (
        f"BEGIN:VTIMEZONE\nTZID:{name}\nBEGIN:STANDARD\nDTSTART:16010101T000000\n"
        f"TZOFFSETFROM:{offset}\nTZOFFSETTO:{offset}\nEND:STANDARD\nEND:VTIMEZONE\n"
    )


OUTLOOK_BERLIN = (
    "BEGIN:VTIMEZONE\nTZID:(UTC+01:00) Amsterdam\\, Berlin\n"
    "BEGIN:STANDARD\nDTSTART:16010101T030000\n"
    "TZOFFSETFROM:+0200\nTZOFFSETTO:+0100\nRRULE:FREQ=YEARLY;BYDAY=-1SU;BYMONTH=10\nEND:STANDARD\n"
    "BEGIN:DAYLIGHT\nDTSTART:16010101T020000\nTZOFFSETFROM:+0100\nTZOFFSETTO:+0200\n"
    "RRULE:FREQ=YEARLY;BYDAY=-1SU;BYMONTH=3\nEND:DAYLIGHT\nEND:VTIMEZONE\n"
)
BERLIN = "DTSTART;TZID=Europe/Berlin:20270302T090000"
DAYS = "DTSTART;VALUE=DATE:20270302"


def test_each_calendar_has_its_own_zones(document, watch):
    event = "DTSTART;TZID=Customized Time Zone:20270302T090000\nUID:"
    east, west = (
        ics(event + at, head=zone("Customized Time Zone", at)) for at in ("+0100", "-0500")
    )
    both = ["03-02T08:00", "03-02T14:00"]
    for content, expected in [(east, both[:1]), (west, both[1:]), (east + west, both)]:
        document.content = ics()
        watcher = watch(on="created")
        document.content = content
        assert starts(watcher.poll()) == expected


@pytest.mark.parametrize(
    ("event", "head", "job_zone", "expected"),
    [
        (
            f"{DAYS}\nRRULE:FREQ=WEEKLY;UNTIL=20270315T230000Z",
            "",
            "Europe/Berlin",
            "03-02 03-09 03-16",
        ),
        (
            f"{DAYS}\nRRULE:FREQ=WEEKLY;UNTIL=20270315T230000Z",
            OUTLOOK_BERLIN,
            "UTC",
            "03-02 03-09 03-16",
        ),
        (f"{DAYS}\nRRULE:FREQ=WEEKLY;UNTIL=20270315T235959Z", "", "Europe/Berlin", "03-02 03-09"),
        (f"{DAYS}\nRRULE:FREQ=WEEKLY;UNTIL=20270309T000000Z", "", "America/Denver", "03-02 03-09"),
        (
            f"{DAYS}\nRRULE:FREQ=WEEKLY;COUNT=2\nEXDATE:20270301T230000Z",
            "",
            "Europe/Berlin",
            "03-09",
        ),
        (f"{BERLIN}\nRRULE:FREQ=YEARLY;UNTIL=99991231T235959Z", "", "UTC", "03-02T08:00"),
        (f"{BERLIN}\nRRULE:FREQ=DAILY;COUNT=1;UNTIL=20270401", "", "UTC", "03-02T08:00"),
        (f"{DAYS}\nDTEND:", "", "UTC", "03-02"),
        (
            f"{BERLIN}\nRRULE:FREQ=WEEKLY;UNTIL=20270316",
            "",
            "UTC",
            "03-02T08:00 03-09T08:00 03-16T08:00",
        ),
        (
            f"{BERLIN}\nRRULE:FREQ=WEEKLY;BYDAY=MO, TU;COUNT=2;\nEXDATE:",
            "",
            "UTC",
            "03-02T08:00 03-08T08:00",
        ),
        (
            f"{BERLIN}\nRRULE:FREQ=HOURLY;COUNT=3\nEXDATE:20270302T090000Z",
            "",
            "UTC",
            "03-02T08:00 03-02T10:00",
        ),
        (
            f"{BERLIN}\nRRULE:FREQ=MINUTELY;INTERVAL=30;COUNT=2",
            "",
            "UTC",
            "03-02T08:00 03-02T08:30",
        ),
        (
            f"{BERLIN}\nRDATE;VALUE=PERIOD:20270304T100000Z/PT1H",
            "",
            "UTC",
            "03-02T08:00 03-04T10:00",
        ),
        (BERLIN, "BEGIN:VTIMEZONE\nTZID:Europe/Berlin\nEND:VTIMEZONE\n", "UTC", "03-02T08:00"),
        (BERLIN.replace("=", "=/mozilla.org/20050126_1/"), "", "UTC", "03-02T08:00"),
        (
            "DTSTART;TZID=(UTC+01:00) Amsterdam, Berlin:20270327T023000\nRRULE:FREQ=DAILY;COUNT=3",
            OUTLOOK_BERLIN,
            "UTC",
            "03-27T01:30 03-28T01:30 03-29T00:30",
        ),
    ],
    ids=range(16),
)
def test_series_as_programs_write_them(publish, watch, event, head, job_zone, expected):
    watcher = watch(job_zone)
    publish(f"UID:a\n{event}", head=head)
    assert starts(watcher.poll(after=60 * DAY)) == expected.split()
    assert watcher.last.note is None


def test_a_change_to_all_later_occurrences(publish, watch):
    watcher = watch()
    onwards = override("0309", "0309T1000").replace("ID;", "ID;RANGE=THISANDFUTURE;")
    publish(WEEKLY, onwards)
    assert starts(watcher.poll(after=16 * DAY)) == ["03-02T07:00", "03-09T10:00", "03-16T10:00"]


def test_text_keeps_its_raw_line_breaks_and_its_charset(publish, watch, document):
    watcher = watch(on="created")
    publish(LUNCH + "\nDESCRIPTION:Café\nNote: bring €5\nhttps://example.com\nLOCATION:Hall")
    document.content = document.content.decode().encode("cp1252")
    assert "not UTF-8" in watcher.peek().note
    document.content_type = "text/calendar; charset=ISO-8859-1"
    expected = "Café\nNote: bring €5\nhttps://example.com"
    assert pick(watcher.poll(), "description", "location") == [(expected, "Hall")]


def test_events_that_share_a_uid_each_have_a_life(publish, watch):
    talk, tea = LUNCH.replace("Lunch", "Talk"), LUNCH.replace("Lunch", "Tea").replace("01T", "02T")
    publish(LUNCH)
    watcher, starting = watch(on=CHANGES), watch()
    for events, expected in [
        ([talk, LUNCH, LUNCH], [("created", "Talk")]),
        ([tea, LUNCH, talk + "\nLOCATION:Hall"], [("updated", "Talk"), ("created", "Tea")]),
        ([tea], [("cancelled", "Lunch"), ("cancelled", "Talk")]),
        ([tea, talk + "\nSEQUENCE:1"], [("updated", "Talk")]),
    ]:
        publish(*events)
        assert sorted(pick(watcher.poll(), "change", "summary")) == sorted(expected)
    assert "'Tea'" in watcher.last.note
    publish(LUNCH, talk, tea)
    assert pick(starting.poll(after=2 * DAY), "summary") == ["Lunch", "Talk", "Tea"]


def test_an_event_that_becomes_a_series_does_not_start_again(publish, watch):
    publish(LUNCH)
    watcher = watch(before="30m")
    assert len(until(watcher, "03-01T12:30")) == 1
    publish(LUNCH + "\nRRULE:FREQ=DAILY")
    assert watcher.poll() == []


def test_every_event_that_is_left_out_is_counted_with_its_cause(publish, watch):
    publish(*(f"UID:{n}\nDTSTART;TZID=Nowhere:20270302T090000" for n in range(7)))
    note = watch().last.note
    assert "'0', whose time zone 'Nowhere' is unknown" in note and note.endswith("And 2 more.")


def test_a_spoilt_change_takes_only_its_own_occurrence_with_it(publish, watch):
    publish(WEEKLY)
    starting, watcher = watch(), watch(on=CHANGES)
    publish(WEEKLY, override("0309", "soon"))
    assert watcher.poll() == [] and "whose DTSTART" in watcher.last.note
    assert starts(starting.poll(after=16 * DAY)) == ["03-02T07:00", "03-16T07:00"]


def test_a_series_that_is_split_does_not_start_again(publish, watch):
    publish(WEEKLY)
    watcher = watch(before="1h")
    assert len(until(watcher, "03-02T06:00")) == 1
    rest = WEEKLY.replace("UID:weekly", "UID:weekly_R1").replace("0202T", "0302T")
    publish(WEEKLY + ";UNTIL=20270301T215959Z", rest)
    assert watcher.poll() == []
    assert pick(until(watcher, "03-09T06:00"), "uid") == ["weekly_R1"]


def test_a_new_uid_is_the_same_meeting_unless_the_old_one_is_still_there(publish, watch):
    def lunch(uid, summary="Lunch"):
        return LUNCH.replace("UID:lunch", f"UID:{uid}").replace("Lunch", summary)

    publish(lunch("a"))
    watcher = watch(before="30m")
    assert len(until(watcher, "03-01T12:30")) == 1
    for events, expected in [
        ([], []),
        ([lunch("b")], []),
        ([lunch("b", "Brunch")], []),
        ([lunch("b", "Brunch"), lunch("c", "Brunch")], ["c"]),
        ([lunch("b", "Brunch"), lunch("d", "Dentist")], ["d"]),
    ]:
        publish(*events)
        assert pick(watcher.poll(), "uid") == expected


def test_a_start_that_is_near_at_the_baseline_fires_once(publish, watch):
    publish(LUNCH, "UID:begun\nDTSTART:20270301T115500Z\nDURATION:PT1H")
    watcher = watch(before="2h")
    assert pick(watcher.poll(), "uid") == ["lunch"]
    watcher.zone = "Europe/Oslo"
    assert watcher.poll() == watcher.poll() == []


@pytest.mark.parametrize(
    "midnight",
    [";TZID=FLE Standard Time:20270309T000000", ":20270308T220000Z", ":20270309T000000Z"],
)
def test_an_occurrence_may_be_named_by_its_days_midnight(publish, watch, midnight):
    publish(WEEKLY)
    watcher = watch(on=CHANGES)
    moved = f"UID:weekly\nSUMMARY:Weekly\nRECURRENCE-ID{midnight}\nDTSTART:20270310T120000Z"
    publish(WEEKLY, moved)
    assert changes(watcher) == [("updated", "03-10T12:00")]
    publish(f"{WEEKLY}\nEXDATE{midnight}")
    assert changes(watcher) == [("cancelled", "03-10T12:00")]


def test_midnight_means_midnight_in_a_series_that_occurs_then(publish, watch):
    series = "UID:a\nDTSTART:20270302T120000Z\nRRULE:FREQ=HOURLY;INTERVAL=12;COUNT=3"
    publish(series + "\nEXDATE:20270303T000000Z")
    assert starts(watch().poll(after=3 * DAY)) == ["03-02T12:00", "03-03T12:00"]


def test_a_position_that_lists_a_moved_occurrence_twice_fires_nothing(publish, watch):
    moved = override("0309", "0310T1200")
    # An occurrence of its own at midnight gives the position that the misreading did.
    publish(WEEKLY + "\nRDATE:20270308T220000Z", moved.replace("T090000", "T000000"))
    watcher = watch(on=CHANGES)
    del watcher.position["mends"]
    publish(WEEKLY, moved.replace("T090000", "T000000"))
    assert watcher.poll() == watcher.poll() == []


@pytest.mark.parametrize("rule", ["", "\nRRULE:FREQ=WEEKLY"])
@pytest.mark.parametrize(
    ("length", "end"), [("PT24H", "28T10:00"), ("P1D", "28T09:00"), ("P1DT2H", "28T11:00")]
)
def test_hours_are_exact_and_days_follow_the_clock(publish, watch, rule, length, end):
    publish(f"UID:a\nDTSTART;TZID=Europe/Helsinki:20270327T120000\nDURATION:{length}{rule}")
    assert pick(until(watch(), "03-28T00:00"), "end") == [f"2027-03-{end}:00.000Z"]


def test_microsofts_name_for_utc(publish, watch):
    publish('UID:a\nDTSTART;TZID="tzone://Microsoft/Utc":20270302T090000')
    assert starts(watch("Europe/Helsinki").poll(after=DAY)) == ["03-02T09:00"]
