from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from tockwork.triggers import snapshot
from tockwork.triggers.watching import Request

BOTH = ("created", "updated")


def start(current):
    return snapshot.baseline(Request({}, None, 1000, "UTC", None, {}), current)


def poll(position, current, *, limit=1000, on=BOTH):
    def describe(key, earlier):
        return {"change": snapshot.created_or_updated(earlier), "item": (key, current[key])}

    return snapshot.compare(
        Request({}, position, 1000, "UTC", None, {}, limit), current, describe, on
    )


def ids(polled):
    return {event.input["item"]: event.id for event in polled.events}


def test_a_change_keeps_its_id_when_it_is_pushed_into_a_later_poll():
    position = start({"gone": "1"})
    lost = poll(position, {"gone": "1", "z": "1"}, limit=1)
    moved_on = {"a": "1", "z": "1"}
    first = poll(position, moved_on, limit=1)
    second = poll(first.position, moved_on, limit=1)
    assert (first.more, second.more) == (True, False)
    assert ids(second) == ids(lost)


def test_an_edit_after_a_crash_is_a_second_event_only_to_those_who_hear_of_edits():
    def distinct(on):
        return len({poll(start({}), {"a": version}, on=on).events[0].id for version in "12"})

    assert (distinct(BOTH), distinct(["created"])) == (2, 1)


sources = st.dictionaries(st.sampled_from("abcd"), st.sampled_from("AB"))


@given(st.lists(sources, max_size=12), st.integers(1, 3))
def test_no_id_is_used_twice_however_values_come_and_go(states, limit):
    position, used = start({}), Counter()
    for current in states:
        polled = poll(position, current, limit=limit)
        changed = [item for item in current.items() if position["seen"].get(item[0]) != item[1]]
        assert list(ids(polled)) == changed[:limit]
        assert polled.more == (len(changed) > limit)
        used.update(event.id for event in polled.events)
        position = polled.position
    assert set(used.values()) <= {1}


@given(sources, sources, sources, st.integers(1, 3))
def test_a_repeated_poll_names_each_lasting_change_as_before(seen, before, after, limit):
    position = start(seen)
    lost, repeated = ids(poll(position, before, limit=limit)), {}
    while (polled := poll(position, after, limit=limit)).position != position:
        repeated |= ids(polled)
        position = polled.position
    lasting = lost.keys() & after.items()
    assert {item: repeated[item] for item in lasting} == {item: lost[item] for item in lasting}
