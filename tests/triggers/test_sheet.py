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
    sheets.rows[1][1] = "green tea"
    assert items(keyed) == [("updated", "green tea"), ("created", "oats")]
    assert items(plain) == [("created", "green tea"), ("created", "oats")]
    assert keyed.is_idle() and plain.is_idle()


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
    [
        [["Orders 2027"]],
        [["Orders", "", "March"]],
        [[], ["", "Orders", ""], []],
        [["Order"], ["Exported", "1 March"], []],
    ],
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
        (b"PK\3\4\xff", "a workbook"),
        ("Order,Item".encode("utf-16-le"), "UTF-16"),
        (b"Order,Item\n1,t\xe9", "UTF-8"),
        (b'Order,Item\n1,"cut sh', "unexpected end of data"),
    ],
)
def test_other_files_are_refused_with_the_cause(document, clock, content, cause):
    document.content = content
    assert cause in str(Watcher({"kind": "sheet-watch", "url": document.url}, clock).failure())


@csv_only
@pytest.mark.parametrize(
    "path", ["d/1aB-c_9/edit#gid={}", "d/e/2PACX-1v/pubhtml?gid={}&single=true"]
)
def test_a_pasted_address_leads_to_its_tab(sheets, watch, path):
    sheets.tabs["Other"] = [["Item"]]
    watcher = watch(url=f"{sheets.url}/spreadsheets/{path.format(sheets.gids['Other'])}").started()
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
    for _ in range(29):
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
    assert "goes with `secret`" in refusal(trigger | {"tab": "Orders"})
    assert "https://" in refusal(trigger | {"url": "1x"})
    assert compiled(trigger).source == compiled(trigger | {"on": "created"}).source
    assert compiled(trigger).source != compiled(trigger | {"key": "Order"}).source


@either_way
@pytest.mark.parametrize(
    "below",
    [[["Loading..."]], [["#REF!"]], [["#N/A"] * 3] * 3, [["1", "tea", "paid"], ["#ERROR!"]], []],
)
def test_rows_that_are_hidden_for_a_while_do_not_fire_again(sheets, watch, key, below):
    sheets.rows.append(["3", "oats", "open"])
    watcher = watch(**key).started()
    rows, sheets.rows[1:] = sheets.rows[1:], below
    assert watcher.poll() == [] and watcher.is_idle()
    assert not below or "in place of data" in watcher.last.note
    sheets.rows[1:] = [*rows, ["4", "rye", "open"]]
    assert items(watcher) == [("created", "rye")]


@either_way
@pytest.mark.parametrize("cells", [("Loading...", ""), ("#N/A", "#N/A"), ("paid", "#REF!")])
def test_a_column_of_formulas_that_fails_for_a_poll_fires_nothing(sheets, watch, key, cells):
    watcher = watch(**key).started()
    sheets.rows[1][2], sheets.rows[2][2] = cells
    sheets.rows.append(["3", "oats", "open"])
    assert items(watcher) == [("created", "oats")]
    assert "waits for its formulas" in watcher.last.note
    sheets.rows[1][2], sheets.rows[2][2] = "paid", "open"
    assert watcher.poll() == []


@either_way
def test_errors_that_last_hide_no_change(sheets, watch, key):
    sheets.rows.append(["#N/A"] * 3)
    watcher = watch(**key).started()
    sheets.rows.insert(3, ["3", "oats", "#N/A"])
    assert pick(watcher.poll(), "rowNumber") == [4]
    for status in ("paid", "open", "paid"):
        sheets.rows[2][2] = status
        assert pick(watcher.poll(), "rowNumber") == [3]
    sheets.rows[1][2] = "#REF!"
    assert watcher.poll() == []
    assert pick(watcher.poll(after=HOUR), "rowNumber") == [2]


@either_way
def test_a_table_that_was_cleared_is_forgotten(sheets, watch, key):
    watcher = watch(**key).started()
    rows, sheets.rows[1:] = sheets.rows[1:], []
    assert watcher.poll() == watcher.poll(after=HOUR) == []
    sheets.rows[1:] = rows
    assert len(watcher.poll()) == 2
    sheets.rows[1:] = []
    assert watcher.poll() == []
    sheets.rows[1:] = rows[:1]
    assert items(watcher) == [("created", "tea")]


def test_no_baseline_is_taken_while_the_rows_load(sheets, watch):
    sheets.rows[1:] = [["Loading..."]]
    assert "row 2 shows 'Loading...'" in str(watch().failure())


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        (["", "Item", "Status"], ["A", "Item", "Status"]),
        (["Order", "", "Status"], ["Order", "B", "Status"]),
        (["Order", "Item", ""], ["Order", "Item", "C"]),
    ],
)
def test_a_header_with_a_gap(sheets, watch, header, columns):
    sheets.rows[0] = header
    watcher = watch().started()
    rows, sheets.rows[1:] = sheets.rows[1:], [["Loading..."]]
    assert watcher.poll() == []
    sheets.rows[1:] = [*rows, ["3", "oats", "open"]]
    assert pick(watcher.poll(), "row") == [dict(zip(columns, sheets.rows[-1], strict=True))]


@pytest.mark.parametrize(
    ("text", "charset"),
    [
        ('Order,"Price, EUR"\n1,"2,50"\n|2,"3,10 é"', "utf-8"),
        ('Order, "Price, EUR"\n1, "2,50"\n|2, "3,10 é"', "utf-8"),
        ("Order;Price, EUR\n1;2,50\n|2;3,10 é", "utf-8"),
        ("Order;Price, EUR\n|2;3,10 é", "iso-8859-1"),
        ("Orders, March\n\nOrder;Price, EUR\n1;2\n|2;3,10 é", "latin1"),
        ("sep=;\r\nOrder;Price, EUR\r\n|2;3,10 é", "windows-1252"),
        ("Order\tPrice, EUR\n1\t2,50\n|2\t3,10 é", "utf-16"),
        ('Order;Price, EUR\n1;"12" pizza\n|2;"3,10 é"', "utf-8"),
    ],
)
def test_other_separators_and_charsets_give_the_same_row(document, clock, text, charset):
    document.content_type = f"text/csv; charset={charset}"
    document.content = text.partition("|")[0].encode(charset)
    watcher = Watcher({"kind": "sheet-watch", "url": document.url}, clock).started()
    document.content = text.replace("|", "").encode(charset)
    assert pick(watcher.poll(), "row") == [{"Order": "2", "Price, EUR": "3,10 é"}]


@pytest.mark.parametrize("header", ["Tags", "Order,Tags"])
def test_marks_in_cells_do_not_become_the_separator(document, clock, header):
    document.content = header.encode()
    watcher = Watcher({"kind": "sheet-watch", "url": document.url}, clock).started()
    long = "a;b;" + "c" * 200_000
    document.content += f"\n{header.replace('Tags', long)}".encode() * 3
    assert [one["row"]["Tags"] for one in watcher.poll()] == [long] * 3


@pytest.mark.parametrize("tab", ["Sheet1", "Other"])
def test_a_gid_is_the_same_tab_after_the_tabs_are_reordered(sheets, watch, tab):
    sheets.tabs["Other"] = [list(HEADER), ["9", "rye", "open"]]
    watcher = watch(url=sheets.link.replace("gid=0", f"gid={sheets.gids[tab]}")).started()
    sheets.tabs = dict(reversed(sheets.tabs.items()))
    sheets.tabs[tab].append(["3", "oats", "open"])
    assert items(watcher) == [("created", "oats")]


@api_only
def test_the_tab_that_was_first_is_kept_to(sheets, watch):
    watcher = watch(url=sheets.link.partition("?")[0]).started()
    sheets.gids["Renamed"] = sheets.gids.pop("Sheet1")
    sheets.tabs = {"Other": [list(HEADER), ["9", "rye", "open"]], "Renamed": sheets.rows}
    assert watcher.is_idle()
    del sheets.tabs["Renamed"]
    assert "no tab with gid=0. Its tabs are Other" in str(watcher.failure())


@pytest.fixture
def listed(document, clock):
    """Shows each text in turn, with / between its lines, and gives the rows that each one fires."""

    def listed(first, *later, **fields):
        document.content = first.replace(" / ", "\n").encode()
        watcher = Watcher({"kind": "sheet-watch", "url": document.url, **fields}, clock).started()
        note, fired = watcher.last.note, []
        for text in later:
            document.content = text.replace(" / ", "\n").encode()
            fired.append(pick(watcher.poll(), "row"))
        return note, fired

    return listed


def test_a_remark_beside_a_list_does_not_become_its_header(listed):
    noted = "Name, / Ann, / Bob,called / Cy,"
    cleared = "Name / Ann / Bob / Cy / Di / Ed"
    assert listed("Name / Ann / Bob", noted, noted + " / Di,", cleared) == (
        None,
        [[{"Name": "Cy", "B": ""}], [{"Name": "Di", "B": ""}], [{"Name": "Ed"}]],
    )
    assert listed("Name / Ann", "Name / Ann / Smith, Bob")[1] == [[{"Name": "Smith", "B": "Bob"}]]


@pytest.mark.parametrize(
    "text",
    ["Name / Ann / Smith, Bob / Cy", "Name / Ann / Smith, Bob", "Name, / Ann,called / Bob, / Cy,"],
)
def test_a_list_with_one_wider_row_keeps_its_header_and_tells_of_the_doubt(listed, text):
    note, fired = listed(text, text + " / Di")
    assert fired == [[{"Name": "Di", "B": ""}]]
    assert "Row 1" in note and "`headerRow`" in note
    assert listed(text, headerRow=1) == (None, [])


def test_titles_above_an_empty_table_are_no_list(listed):
    text = "Orders / March / Order,Item,Status"
    assert listed(text, text + " / 1,tea") == (
        None,
        [[{"Order": "1", "Item": "tea", "Status": ""}]],
    )


@either_way
@pytest.mark.parametrize(
    "error",
    [
        *("#BEZUG!", "#NV", "#WERT!", "#CALC!", "#BUSY!", "#GETTING_DATA", "#CONNECT!", "Err:502"),
        *("#¡DIV/0!", "#¿NOMBRE?", "#ДЕЛ/0!", "#N/D", "#ÜBERLAUF!"),
    ],
)
def test_errors_in_any_language_are_not_rows(listed, key, error):
    rows = "Order,Item / 1,tea / 2,jam"
    assert listed(rows, f"Order,Item / {error},", rows, **key)[1] == [[], []]


@pytest.mark.parametrize("text", ["#123", "#1!", "#SALE", "#BLACK_FRIDAY", "#wow!", "#A1/2", "#"])
def test_numbers_and_hashtags_are_not_errors(listed, text):
    assert listed("Tag / a", f"Tag / a / {text}", key="Tag")[1] == [[{"Tag": text}]]


@pytest.mark.parametrize("error", ["#BEZUG!", "#BUSY!"])
def test_no_baseline_is_taken_while_the_source_is_out_of_reach(sheets, watch, error):
    sheets.rows[1:] = [[error]]
    assert "no rows yet" in str(watch().failure())
