"""Tables, times, safe text, and output that never blocks."""

import os
import re
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from testbed.server import eventually
from tests.cli.support import shell
from tockwork.cli import times
from tockwork.cli.commands.history import unprinted
from tockwork.cli.outlet import Outlet
from tockwork.cli.table import Column, length, table
from tockwork.cli.terminal import render, visible
from tockwork.schedule.instants import DAY, HOUR, MINUTE, SECOND, from_iso

COLUMNS = [Column("ID"), Column("ABOUT", least=8), Column("N", spare=1), Column("WHY", below=True)]
ROWS = [
    ["an-id-of-20-letters1", "日本語の説明がここにあります", "1234", "it\nbroke"],
    ["b", "c", "", ""],
]


def drawn(monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    return render(table(COLUMNS, ROWS), colour=False).splitlines()


def test_a_table_with_room_shows_everything(monkeypatch):
    assert drawn(monkeypatch, 100) == [
        "ID                    ABOUT                         N     WHY",
        "an-id-of-20-letters1  日本語の説明がここにあります  1234  it broke",
        "b                     c",
    ]


@pytest.mark.parametrize("columns", range(30, 70, 3))
def test_a_table_fits_and_keeps_its_ids_and_reasons(monkeypatch, columns):
    lines = drawn(monkeypatch, columns)
    assert max(map(length, lines)) <= columns
    assert lines[1].startswith("an-id-of-20-letters1  日本")
    assert "it broke" in "".join(lines)


def test_an_id_is_whole_even_where_it_cannot_fit(monkeypatch):
    assert "an-id-of-20-letters1" in drawn(monkeypatch, 10)[1]


@given(st.text(st.characters(max_codepoint=0xA0)))
def test_no_control_character_gets_through(text):
    assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", visible(text))


def test_colour_codes_are_dropped_and_other_escapes_spelt_out():
    assert visible("\x1b[31mred\x1b[0m\r\n\x1b]0;title\x07\ta\u202eb") == (
        "red\n\\x1b]0;title\\x07\ta\\u202eb"
    )


@pytest.mark.parametrize(
    ("distance", "words"),
    [
        (300, "now"),
        (-5 * SECOND, "5s ago"),
        (200 * SECOND, "in 3m 20s"),
        (2 * HOUR - 10, "in 2h"),
        (-(2 * DAY + 4 * HOUR + MINUTE), "2d 4h ago"),
        (400 * DAY, "in 1y 35d"),
    ],
)
def test_relative_times(distance, words):
    assert times.relative(1000 * DAY + distance, 1000 * DAY) == words


@pytest.mark.parametrize(
    ("text", "zone", "instant"),
    [
        ("2027-06-01 09:00", "Europe/Oslo", "2027-06-01T07:00Z"),
        ("2027-06-01T09:00", None, "2027-06-01T00:00Z"),
        ("2027-06-01", None, "2027-05-31T15:00Z"),
        (" 2027-06-01t09:00z ", None, "2027-06-01T09:00Z"),
        ("2027-06-01T09:00-02:00", None, "2027-06-01T11:00Z"),
        ("90 minutes", None, "1969-12-31T22:30Z"),
    ],
)
def test_times_as_typed(in_tokyo, text, zone, instant):
    assert times.read_time("--since", text, zone, direction=-1, origin=0) == from_iso(instant)


def test_following_a_log_that_has_lost_its_middle():
    lines = [f"line {number}\n" for number in range(1000)]
    printed = "".join(lines[:500])
    assert unprinted(printed, "".join(lines[:502])) == "line 500\nline 501\n"
    assert unprinted(printed, "".join([*lines[:9], "[cut]\n", *lines[300:501]])) == "line 500\n"
    assert unprinted(printed, "".join([*lines[:9], "[cut]\n", lines[999]])) == "[cut]\nline 999\n"


def test_an_outlet_that_is_not_read_counts_what_it_drops():
    reading, writing = os.pipe()
    with os.fdopen(reading) as source:
        with os.fdopen(writing, "w") as stream:
            outlet = Outlet(stream, backlog=100_000)
            for _ in range(50_000):
                outlet.write("a line of about forty characters or so\n")
            lines = []
            reader = threading.Thread(target=lambda: lines.extend(source))
            reader.start()
            outlet.close(patience=60)
        reader.join()
    counts = [re.match(r"\(([0-9,]+) lines left out", line) for line in lines]
    dropped = sum(int(count[1].replace(",", "")) for count in counts if count)
    assert dropped > 0
    assert dropped + counts.count(None) == 50_000


def test_an_outlet_keeps_the_place_of_lines_composed_later(tmp_path):
    with (tmp_path / "out").open("w") as stream:
        outlet = Outlet(stream)
        outlet.say_later(lambda: [["first"]])
        outlet.write("second\n")
        assert eventually(lambda: (tmp_path / "out").read_text() == "first\nsecond\n")
        outlet.close(patience=60)


def test_a_line_that_cannot_be_composed_does_not_end_the_output(tmp_path):
    with (tmp_path / "out").open("w") as stream:
        outlet = Outlet(stream)
        outlet.say_later(lambda: [[{}["absent"]]])
        outlet.write("second\n")
        outlet.close(patience=60)
    assert (tmp_path / "out").read_text() == "(a line was left out: KeyError('absent'))\nsecond\n"


def test_a_backfills_runs_name_their_slots(server):
    server.save("refilled", shell("exit 3"), schedule="0 12 * * *")
    server.cli("backfill", "refilled", "--from", "2020-06-01", "--to", "2020-06-02")
    eventually(lambda: len(server.runs("refilled", "failed")) == 2)
    shown = server.cli("runs", "refilled").stdout
    assert len(set(re.findall(r"for (2020-06-0\d \d\d:\d\d); the command exited", shown))) == 2
