"""An item reads a part of its large parent without parsing the rest."""

import json

import pytest

from tockwork.expressions import ExpressionError, Scope, evaluate, hurried, scope

ROWS = [{"id": number, "tags": ["a", "é"]} for number in range(20_000)]
PARENT = {"rows": ROWS, "byId": {str(n): n for n in range(1000)}, "note": "x" * 9000, "n": 1.5}
TEXT = json.dumps(PARENT, ensure_ascii=False)


def result(expression, name):
    given = Scope({name: TEXT, "item": "7"}, run={}, zone="UTC")
    try:
        return evaluate(expression.replace("$parent", f"${name}"), given)
    except ExpressionError as error:
        return type(error), str(error).replace(f"${name}", "$parent")


SMALL_PARTS = {
    "$parent.n": 1.5,
    "$parent.rows[$item]": ROWS[7],
    "$parent.rows[-1].tags[1]": "é",
    "$parent.byId[$item]": 7,
    "$parent.byId.nobody | default(0)": 0,
    "$parent.rows[99999] is defined": False,
    "$parent.rows | length": 20_000,
    "($parent | count) + 1": 5,
}


@pytest.mark.parametrize("expression", SMALL_PARTS)
def test_a_small_part_is_all_that_is_parsed(expression, monkeypatch):
    parsed, read = [], scope.read_data
    monkeypatch.setattr(scope, "read_data", lambda *given: parsed.append(given[0]) or read(*given))
    monkeypatch.setattr("tockwork.expressions.hurry.SLICE", 60)
    with hurried():
        assert result(expression, "parent") == SMALL_PARTS[expression]
    assert sum(map(len, parsed)) < 100


@pytest.mark.parametrize(
    "expression",
    [
        *SMALL_PARTS,
        "$parent",
        "$parent.rows",
        "$parent.note[3]",
        "$parent.note | length",
        "$parent.n | length",
        "$parent.row",
        "$parent.row | length",
        "$parent.rows[20000]",
        "$parent.rows.id",
        "$parent.rows[3].tag",
        "$parent.rows[$parent.nothing]",
        "$parent.rows | length(2)",
        "$parent.rows[:2]",
    ],
)
def test_results_and_errors_are_those_of_data_that_is_parsed_whole(expression):
    assert result(expression, "parent") == result(expression, "input")


def test_what_one_run_changes_no_other_sees():
    result("$parent.rows[0]", "parent")["tags"].clear()
    result("$parent.rows", "parent").clear()
    assert result("$parent.rows[0]", "parent") == ROWS[0]
