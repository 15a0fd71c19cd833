"""A hurried block gives up on slow evaluations, and a helper gives the same results for them."""

import json
import threading

import pytest

from tockwork.expressions import (
    ExpressionError,
    MissingName,
    Scope,
    TooSlow,
    aside,
    evaluate,
    hurried,
    render,
)
from tockwork.expressions.template import pieces

SLOW = "range(5000) | map('string') | map('upper') | map('int') | sum"
TOTAL = sum(range(5000))


def scope_with(job="report", secret=None, **data):
    texts = {name: json.dumps(value) for name, value in data.items()}
    return Scope(texts, run={"job": job}, zone="Asia/Tokyo", secret=secret)


def too_slow(expression, scope):
    with pytest.raises(TooSlow) as raised, hurried():
        evaluate(expression, scope)
    return raised.value


def test_a_quick_expression_is_evaluated_on_the_spot():
    with hurried():
        assert evaluate("$input.n + 1", scope_with(input={"n": 1})) == 2


def test_giving_up_is_not_taken_for_a_failure():
    assert not isinstance(too_slow(SLOW, scope_with()), Exception)


@pytest.mark.parametrize(
    "expression",
    [SLOW, "('x' * 1000000) | length", "$input.n", "$steps.big | max", "$steps.text | length"],
)
def test_what_is_slow_or_large_is_evaluated_aside_and_remembered(expression):
    def made():
        steps = {"big": list(range(50_000)), "text": "x" * 100_000}
        return scope_with(input={"n": 7, "rest": "." * 300_000}).bind("steps", steps)

    scope, expected = made(), evaluate(expression, made())
    aside.submit(too_slow(expression, scope)).result()
    with hurried():
        assert evaluate(expression, scope) == expected


def test_a_small_part_of_a_large_step_needs_no_helper():
    scope = scope_with().bind("steps", {"fetch": {"id": "a", "rows": list(range(100_000))}})
    with hurried():
        assert evaluate("$steps.fetch.id | upper", scope) == "A"


def test_many_quick_evaluations_share_the_time_of_one_block():
    scope = scope_with()
    with pytest.raises(TooSlow), hurried():
        for _ in range(5000):
            evaluate("range(50) | sum", scope)


def test_a_helper_has_the_zone_the_run_and_the_secrets():
    scope = scope_with(secret={"KEY": "k"}.get)
    text = f"{{{{ {SLOW} }}}} {{{{ 0 | date('%H') ~ $run.job ~ $secrets['K' ~ 'EY'] }}}}"
    assert aside.patiently(lambda: render({"a": [text]}, scope)) == {"a": [f"{TOTAL} 09reportk"]}
    assert aside.patiently(lambda: pieces(text, scope)) == pieces(
        text, scope_with(secret=lambda _: "k")
    )


@pytest.mark.parametrize(
    ("ending", "error", "message"),
    [
        ("+ $input.nope", MissingName, "input.nope is missing"),
        ("+ $secrets.KEY", MissingName, "secrets cannot be used here"),
        ("+ 'a'", ExpressionError, "cannot compute a number"),
    ],
)
def test_a_helper_gives_the_same_errors(ending, error, message):
    scope = scope_with(input={})
    with pytest.raises(error, match=message):
        aside.patiently(lambda: evaluate(f"{SLOW} {ending}", scope))


def test_a_result_is_forgotten_when_the_scope_changes():
    scope = scope_with()
    for number in (1, 2):
        scope.bind("result", number)
        assert aside.patiently(lambda: evaluate(f"{SLOW} + $result", scope)) == TOTAL + number


def test_one_job_cannot_take_all_the_helpers():
    released = threading.Event()

    def held_secret(_name):
        released.wait(150)
        return "k"

    stuck = [
        aside.submit(too_slow(f"{SLOW} ~ $secrets.KEY", scope_with("greedy", held_secret)))
        for _ in range(2 * aside.HELPERS)
    ]
    try:
        aside.submit(too_slow(SLOW, scope_with("bystander"))).result(120)
        assert not any(future.done() for future in stuck)
    finally:
        released.set()
    assert [future.result(120) for future in stuck] == [None] * len(stuck)
