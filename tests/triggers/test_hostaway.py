import pytest

from testbed.services import Answer
from tests.triggers.watcher import Watcher, pick
from tockwork.engine.commands.watching import LEASE
from tockwork.schedule.instants import DAY, SECOND
from tockwork.triggers import hostaway as kind

ALL = ["created", "updated", "cancelled"]


@pytest.fixture
def watch(hostaway, clock):
    def watch(limit=1000, **fields):
        trigger = {"kind": "hostaway-watch", "account": 10450, "secret": "KEY"}
        trigger |= {"baseUrl": hostaway.url, **fields}
        return Watcher(trigger, clock, secrets={"KEY": hostaway.key}, limit=limit).started()

    return watch


def changes(watcher, **options):
    return pick(watcher.poll(**options), "change", "id")


def test_a_new_booking_fires_without_its_private_details(hostaway, watch):
    hostaway.save(1)
    watcher, asking = watch(), watch(include="doorCode")
    hostaway.save(2)
    hostaway.save(1, totalPrice=300)
    [booking] = watcher.poll()
    assert pick([booking], "change", "guestName", "arrivalDate") == [
        ("created", "Guest 2", "2027-03-21")
    ]
    assert not booking.keys() & {"doorCode", "cvc"}
    assert pick(asking.poll(), "doorCode") == ["8841#"]
    assert watcher.is_idle()


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        ("inquiry inquiryPreapproved new modified cancelled", "- - created updated cancelled"),
        ("inquiry inquiryDenied", "- -"),
        ("pending cancelled", "- -"),
        ("ownerStay", "-"),
        ("new awaitingPayment new", "created - -"),
        ("new cancelled cancelled new cancelled", "created cancelled - created cancelled"),
        ("cancelled", "cancelled"),
    ],
)
def test_the_life_of_a_reservation(hostaway, watch, statuses, expected):
    watcher, heard = watch(on=ALL), []
    for status in statuses.split():
        hostaway.save(1, status=status)
        heard += pick(watcher.poll(), "change") or ["-"]
    assert heard == expected.split()


def test_only_a_change_of_terms_is_an_update(hostaway, watch):
    hostaway.save(1, numberOfGuests=2)
    watcher = watch(on="Updated")
    hostaway.save(1, isStarred=1)
    assert watcher.is_idle()
    for guests in (3, 2, 3):
        hostaway.save(1, numberOfGuests=guests)
        assert pick(watcher.poll(), "numberOfGuests") == [guests]


def test_activity_on_an_old_booking_is_no_new_booking(hostaway, watch, clock):
    hostaway.save(1, departureDate="2026-06-01")
    hostaway.save(2, departureDate="2027-12-24")
    hostaway.save(3)
    clock.now += 10 * DAY
    watcher = watch()
    assert changes(watcher, after=90 * DAY) == []
    for number in (1, 2, 3):
        hostaway.save(number, guestNote="thanks")
    assert changes(watcher) == []
    assert list(watcher.position["seen"]) == ["2"]


def test_a_change_that_is_not_marked_as_activity_is_found_the_next_day(hostaway, watch, clock):
    hostaway.save(1)
    clock.now += 5 * DAY
    watcher = watch(on="cancelled")
    hostaway.save(1, status="cancelled", active=False)
    assert changes(watcher) == []
    assert changes(watcher, after=DAY) == [("cancelled", 1)]


def test_the_longest_list_is_read_through_the_rate_limit(hostaway, watch, clock):
    for number in range(25_000):
        hostaway.save(number)
    began, watcher = clock.now, watch()
    assert len(watcher.position["seen"]) == 25_000
    assert hostaway.throttled > 15 and clock.now - began < LEASE


def test_a_reservation_that_cannot_be_read_is_named_and_holds_up_no_other(hostaway, watch):
    watcher = watch()
    hostaway.save(1, departureDate="soon")
    hostaway.save(2, status=None)
    hostaway.save(3)
    assert changes(watcher) == [("created", 3)]
    assert "reservation 1," in watcher.last.note and "reservation 2," in watcher.last.note
    hostaway.save(2, status="new")
    assert changes(watcher) == [("created", 2)]


def test_a_backlog_after_an_outage_comes_oldest_first(hostaway, watch, clock):
    watcher = watch(limit=100)
    for number in range(250):
        hostaway.save(number)
    clock.now += 9 * DAY
    polls = [(pick(watcher.poll(), "id"), watcher.last.more) for _ in range(3)]
    assert [number for numbers, _ in polls for number in numbers] == list(range(250))
    assert [more for _, more in polls] == [True, True, False]


@pytest.mark.parametrize("edited", [3, 150], ids=["not yet read", "the page's last"])
def test_a_booking_that_moves_between_pages_is_not_mistaken_for_new(hostaway, watch, edited):
    for number in range(250):
        hostaway.save(number)

    def edit():
        hostaway.between_pages = lambda: None
        hostaway.save(edited, isStarred=1)

    hostaway.between_pages = edit
    assert watch().is_idle()


def test_a_booking_edited_between_a_crash_and_the_repeat_is_created_once(hostaway, watch):
    watcher = watch()
    hostaway.save(1)
    [lost] = watcher.peek().events
    hostaway.save(1, status="modified", totalPrice=1)
    assert [event.id for event in watcher.peek().events] == [lost.id]


def test_the_token_is_reused_until_it_is_revoked(hostaway, watch):
    watcher = watch()
    assert watcher.is_idle() and len(hostaway.tokens) == 1
    hostaway.tokens.clear()
    hostaway.save(1)
    assert changes(watcher) == [("created", 1)]


def test_a_lasting_token_may_stand_in_for_the_key(hostaway, clock):
    hostaway.tokens["lasting"] = 0
    trigger = {"kind": "hostaway-watch", "secret": "TOKEN", "baseUrl": hostaway.url}
    watcher = Watcher(trigger, clock, secrets={"TOKEN": "lasting"}).started()
    hostaway.save(1)
    assert changes(watcher) == [("created", 1)]


def test_failures(hostaway, watch, monkeypatch):
    watcher = watch()
    hostaway.allowance = len(hostaway.calls)
    assert "too many requests" in str(watcher.failure())
    assert watcher.failure().retry_after == 10 * SECOND
    hostaway.allowance = 200
    assert watcher.is_idle()
    monkeypatch.setattr(kind, "PAGES", 1)
    for number in range(101):
        hostaway.save(number)
    assert "more than 100 current reservations" in str(watcher.failure())
    watcher.secrets["KEY"] = "mistyped"
    assert "refused the credential (HTTP 401" in str(watcher.failure())
    watcher.secrets["KEY"] = hostaway.key
    hostaway.outage = Answer(200, {"status": "fail", "result": "Account is suspended"})
    assert "Account is suspended" in str(watcher.failure())
