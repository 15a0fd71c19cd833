"""Values keep their digits, and one that was too large to keep fails only its readers."""

import msgspec
import pytest

from tockwork.expressions import ExpressionError, Scope, aside, evaluate, render_text
from tockwork.expressions.values import as_text, json_or_text
from tockwork.parsing.data import placeholder

TEXTS = [
    "3.10",
    "1234e56",
    "-0",
    "007",
    "1E5",
    "1e-400",
    "1e400",
    "0.10000000000000001",
    "9" * 5000,
]
NUMBERS = {"42": 42, "-7": -7, "3.1": 3.1, "1.0": 1.0, "1" + "0" * 29 + "1": 10**30 + 1}


@pytest.mark.parametrize("printed", TEXTS, ids=lambda text: text[:20])
def test_what_would_print_back_differently_stays_text(printed):
    assert json_or_text(printed.encode()) == printed


@pytest.mark.parametrize(("printed", "number"), NUMBERS.items())
def test_what_prints_back_the_same_is_a_number(printed, number):
    assert json_or_text(printed) == json_or_text(f"  {printed}\r") == number
    assert as_text(json_or_text(printed)) == printed


def test_a_number_that_is_declared_json_may_have_any_spelling():
    assert json_or_text("1e-05", declared=True) == 0.00001


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("3.10", 3.1),
        ("0.0", 0.0),
        ("1.0E10", 1e10),
        ("2.500000000000000000000", 2.5),
        ("0.10000000000000001", 0.1),
        ("0.10000000000000000555", 0.1),
        ("123456789012345678901234567890", 123456789012345678901234567890),
        ("12345678901234567.89", "12345678901234567.89"),
        ("1.000000000000000001", "1.000000000000000001"),
        ("1e400", "1e400"),
        ("1e-400", "1e-400"),
    ],
)
def test_a_number_inside_json_loses_no_digits(written, value):
    assert json_or_text(f'{{"n": {written}}}') == {"n": value}
    assert evaluate(f"'[{written}]' | fromjson", scope()) == [value]


def test_int_keeps_every_digit_of_text():
    assert evaluate("'12345678901234567.89' | int", scope()) == 12345678901234567
    assert evaluate("['-0.5', '1.0e999999999', '1.x'] | map('int', 9)", scope()) == [0, 9, 9]


def scope():
    gone = placeholder("it printed 9 MB")
    data = {"input": '"small"', "parent": gone, "parents.big": gone, "parents.small": "[1]"}
    made = Scope(data, run={}, zone="UTC").bind("result", msgspec.Raw(gone))
    return made.bind("steps", {"big": msgspec.Raw(gone), "small": [1]})


@pytest.mark.parametrize("group", ["$steps", "$parents"])
@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("G.small", [1]),
        ("G['small'][0]", 1),
        ("G[$input]", [1]),
        ("(G).small | first", 1),
        ("(G | default({})).small", [1]),
        ("(G if true else {})['small']", [1]),
        ("G.other | default(2)", 2),
        ("G.other is defined", False),
        ("'big' in G", True),
        ("G | keys", ["big", "small"]),
        ("G | length", 2),
    ],
)
def test_the_others_can_be_read_beside_a_placeholder(group, expression, value):
    assert evaluate(expression.replace("G", group), scope()) == value


@pytest.mark.parametrize("group", ["$steps", "$parents"])
@pytest.mark.parametrize(
    "expression",
    [
        "G",
        "G.big",
        "G.big.tooLarge",
        "G.big | default(1)",
        "(G or 1).big",
        "G or 1",
        "G | values",
        "G | string",
        "G | tojson",
        "G | tojson(2)",
        "G == {'big': 1, 'small': [1]}",
        "range(50000) | length and G.big",
    ],
)
def test_reading_a_placeholder_fails_with_its_cause(group, expression):
    data = scope()
    with pytest.raises(ExpressionError, match=rf"\{group}.big cannot be read: it printed 9 MB"):
        aside.patiently(lambda: evaluate(expression.replace("G", group), data))


@pytest.mark.parametrize("name", ["parent", "result"])
def test_a_placeholder_is_never_written_into_text(name):
    with pytest.raises(ExpressionError, match=f"{name} cannot be read: it printed 9 MB"):
        render_text(f"got {{{{ ${name} }}}}", scope())
