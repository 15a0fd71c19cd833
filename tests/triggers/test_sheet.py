import pytest

from tests.triggers.watcher import Watcher, compiled, pick, refusal
from tockwork.schedule.instants import HOUR

HEADER = ["Order", "Item", "Status"]


@pytest.fixture(params=["api", "csv"])
def watch(request, sheets, clock):
    sheets.rows.extend([list(HEADER), ["1", "tea", "paid"], ["2", "jam", "open"]])

    def watch(limit=1000, **fields):
        trigger = {"kind": "sheet-watch", "url": sheets.link, **fields}
        if request.param == "api":
            trigger |= {"secret": "GOOGLE", "baseUrl": sheets.url}
        return Watcher(trigger, clock, secrets={"GOOGLE": sheets.key_file()}, limit=limit)

    return watch


api_only = pytest.mark.parametrize("watch", ["api"], indirect=True)
csv_only = pytest.mark.parametrize("watch", ["csv"], indirect=True)
either_way = pytest.mark.parametrize("key", [{}, {"key": "Order"}], ids=["content", "key"])


def items(watcher):
    return [(one["change"], one["row"]["Item"]) for one in watcher.poll()]


def test_new_short_and_empty_rows(sheets, watch):
    watcher = watch(key=" order").started()
    sheets.rows.extend([[], ["", " ", ""], ["3", 'a "b",\nc é'], ["", "no key yet"]])
    row = {"Order": "3", "Item": 'a "b",\nc é', "Status": ""}
    assert watcher.poll() == [{"change": "created", "key": "3", "rowNumber": 6, "row": row}]
    assert watcher.is_idle()
    sheets.rows[-1][0] = "4"
    assert items(watcher) == [("created", "no key yet")]


def test_a_value_that_goes_back_and_forth_fires_each_time(sheets, watch):
    keyed, plain = watch(key="Order").started(), watch().started()
    only_new = watch(key="Order", on="created").started()
    for status in ("paid", "open", "paid"):
        sheets.rows[2][2] = status
        assert items(keyed) == [("updated", "jam")]
        assert items(plain) == [("created", "jam")]
        assert items(only_new) == []


@either_way
def test_sorting_deleting_and_rearranging_fire_nothing(sheets, watch, key):
    watcher = watch(**key).started()
    sheets.rows[1:] = sheets.rows[:0:-1]
    assert watcher.is_idle()
    sheets.rows.insert(0, ["A title that someone added"])
    assert watcher.is_idle()
    sheets.rows[1:] = [row[::-1] for row in sheets.rows[1:]]
    assert watcher.poll() == []
    sheets.rows.pop()
    assert watcher.poll() == []
    assert watcher.is_idle()


@either_way
def test_a_new_or_renamed_column_changes_no_row_and_hides_none(sheets, watch, key):
    watcher = watch(**key).started()
    for row, cell in zip(sheets.rows, ["Price", "4", "5"], strict=True):
        row.insert(1, cell)
    sheets.rows.append(["3", "6", "oats"])
    assert items(watcher) == [("created", "oats")]
    sheets.rows[0][3] = "State"
    sheets.rows.append(["4", "7", "rye", "open"])
    assert [one["row"]["State"] for one in watcher.poll()] == ["open"]
    sheets.rows[1][1] = "4.50"
    assert [one["row"]["Price"] for one in watcher.poll()] == ["4.50"]


def test_deleting_a_column_does_not_fire_every_row(sheets, watch):
    keyed, plain = watch(key="Order").started(), watch().started()
    sheets.rows[:] = [row[:2] for row in sheets.rows] + [["3", "oats"]]
    assert (items(keyed), items(plain)) == ([("created", "oats")], [])
    assert "'Status' is gone" in plain.last.note


def test_equal_rows_each_count(sheets, watch):
    watcher = watch().started()
    sheets.rows.extend([["2", "jam", "open"]] * 2)
    assert pick(watcher.poll(), "rowNumber") == [4, 5]


def test_a_repeated_key_waits_and_holds_up_no_other_row(sheets, watch):
    watcher = watch(key="Order").started()
    sheets.rows[1:1] = [["2", "a copy", ""], ["3", "oats", ""]]
    assert items(watcher) == [("created", "oats")]
    assert "Rows 2 and 5" in watcher.last.note
    sheets.rows[1][0] = "4"
    assert items(watcher) == [("created", "a copy")]


@either_way
@pytest.mark.parametrize(
    "above",
    [[["Orders 2027"]], [[], ["", "Orders", ""], []], [["Order"], ["Exported", "1 March"], []]],
)
def test_a_title_above_the_header(sheets, watch, above, key):
    sheets.rows[:0] = above
    watcher = watch(**key).started()
    sheets.rows.append(["3", "oats", "open"])
    assert pick(watcher.poll(), "row") == [{"Order": "3", "Item": "oats", "Status": "open"}]


def test_a_header_row_can_be_named_and_odd_columns_get_names(sheets, watch):
    sheets.rows[:] = [["Who", "Who", "What", "What"], ["Name", "Name", "", ""]]
    watcher = watch(headerRow=2).started()
    sheets.rows.append(["a", "b", "", "d", "e"])
    assert pick(watcher.poll(), "row") == [{"Name": "a", "Name B": "b", "D": "d", "E": "e"}]


@either_way
@pytest.mark.parametrize("meanwhile", [[], [["Loading..."]], [["#REF!"]]])
def test_a_sheet_that_is_blank_for_a_moment_is_not_emptied(sheets, watch, key, meanwhile):
    watcher = watch(**key).started()
    rows, sheets.rows[:] = list(sheets.rows), meanwhile
    assert "The sheet has no" in str(watcher.failure())
    sheets.rows[:] = [*rows, ["3", "oats"]]
    assert items(watcher) == [("created", "oats")]


def test_a_missing_key_column_is_named(watch):
    expected = "The sheet has no column 'Id'. Its columns are Order, Item, Status."
    assert str(watch(key="Id").failure()) == expected


@csv_only
def test_fifty_thousand_rows_and_a_backlog(sheets, watch):
    sheets.rows[1:] = [[str(number), "tea", "paid"] for number in range(50_000)]
    watcher = watch(key="Order").started()
    sheets.rows.extend([str(number), "jam"] for number in range(50_000, 51_500))
    first, more, second = watcher.poll(), watcher.last.more, watcher.poll()
    assert (len(first), more, watcher.last.more) == (1000, True, False)
    assert pick(first + second, "key") == [str(number) for number in range(50_000, 51_500)]


@pytest.mark.parametrize(
    "content",
    [b"\xef\xbb\xbfOrder,Item\r\n1,t\xc3\xa9\r\n", b'"Order", Item ,,\r1,t\xc3\xa9 ,,\r,,,'],
)
def test_csv_as_programs_save_it(document, clock, content):
    document.content = b"Order,Item\n"
    watcher = Watcher({"kind": "sheet-watch", "url": document.url, "key": "Order"}, clock).started()
    document.content = content
    assert pick(watcher.poll(), "row") == [{"Order": "1", "Item": "té"}]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"Order;Item\n1;tea", "not separated by commas"),
        (b"Orders\nOrder;Item\n1;tea", "not separated by commas"),
        (b"Order,Item\n1,t\xe9", "UTF-8"),
        (b'Order,Item\n1,"cut sh', "unexpected end of data"),
    ],
)
def test_other_files_are_refused_with_the_cause(document, clock, content, cause):
    document.content = content
    assert cause in str(Watcher({"kind": "sheet-watch", "url": document.url}, clock).failure())


@csv_only
@pytest.mark.parametrize("path", ["d/1aB-c_9/edit#gid=1", "d/e/2PACX-1v/pubhtml?gid=1&single=true"])
def test_a_pasted_address_leads_to_its_tab(sheets, watch, path):
    sheets.tabs["Other"] = [["Item"]]
    watcher = watch(url=f"{sheets.url}/spreadsheets/{path}").started()
    sheets.tabs["Other"].append(["rye"])
    assert items(watcher) == [("created", "rye")]


@api_only
def test_a_tab_by_name(sheets, watch):
    sheets.tabs["Q1/Q2 o'clock?"] = rows = [["Item"]]
    watcher = watch(tab="Q1/Q2 o'clock?").started()
    rows.append(["rye"])
    assert items(watcher) == [("created", "rye")]
    assert "Unable to parse range" in str(watch(tab=2027).failure())


@api_only
def test_a_token_serves_for_its_hour(sheets, watch):
    watcher = watch().started()
    assert watcher.is_idle() and len(sheets.tokens) == 1
    assert watcher.poll(after=HOUR) == [] and len(sheets.tokens) == 2


@api_only
def test_failures_of_the_api(sheets, watch):
    watcher = watch().started()
    for _ in range(59):
        watcher.peek()
    assert "too many requests (HTTP 429: Quota exceeded" in str(watcher.failure())
    sheets.shared_with.clear()
    assert "does not have permission" in str(watcher.failure())
    watcher.secrets["GOOGLE"] = sheets.key_file("deleted@project.example")
    assert "refused the credential (HTTP 400: account not found)" in str(watcher.failure())
    for mistake in ("AIzaSyAnApiKey", "[]", sheets.key_file().replace("MII", "")):
        watcher.secrets["GOOGLE"] = mistake
        assert "not a service account's JSON key file" in str(watcher.failure())


@csv_only
def test_a_private_sheet_says_so(sheets, watch):
    sheets.shared_with.clear()
    assert "not public" in str(watch().failure())


def test_fields():
    trigger = {"kind": "sheet-watch", "url": "https://docs.google.com/spreadsheets/d/1x/edit#gid=5"}
    assert "needs `key`" in refusal(trigger | {"on": "updated"})
    assert "give that as `tab`" in refusal(trigger | {"secret": "GOOGLE"})
    assert "goes with `secret`" in refusal(trigger | {"tab": "Orders"})
    assert "https://" in refusal(trigger | {"url": "1x"})
    assert compiled(trigger).source == compiled(trigger | {"on": "created"}).source
    assert compiled(trigger).source != compiled(trigger | {"key": "Order"}).source
