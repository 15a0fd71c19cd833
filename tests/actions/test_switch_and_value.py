import subprocess
import sys

import pytest

from tests.actions.harness import HOSTILE, Run, run, save
from tockwork import actions
from tockwork.expressions import MissingName

CASES = [
    {"when": "$parent.n > 10", "branch": "many"},
    {"when": "{{ $parent.n > 0 }}", "branch": "some"},
]


@pytest.mark.parametrize(
    ("n", "default", "branch"),
    [(11, {}, "many"), (1, {}, "some"), (0, {}, None), (0, {"default": "none"}, "none")],
)
def test_a_switch_takes_the_first_true_case(n, default, branch):
    started = Run("switch", {"cases": CASES, **default}, parent={"n": n}, input="ignored")
    assert (started.finish(), started.step.branch) == ({"n": n}, branch)


def test_without_a_parent_a_switch_passes_on_its_input():
    started = Run("switch", {"cases": [{"when": True, "branch": 404}]}, input=[1])
    assert (started.finish(), started.step.branch) == ([1], "404")


def test_a_missing_name_fails_a_switch_instead_of_taking_the_default():
    with pytest.raises(MissingName, match=r"\$parent\.n is missing"):
        run("switch", {"cases": CASES, "default": "none"}, parent={})


def test_branches():
    fields = save("switch", cases=CASES, default="none")
    assert set(actions.kind("switch").branches(fields)) == {"many", "some", "none"}


@pytest.mark.parametrize(
    ("cases", "message"),
    [
        ([], "at least one case"),
        ([{"when": "{{ $input }} == 1", "branch": "a"}], "one expression"),
        ([{"when": "true", "branch": "{{ $input }}"}], "plain name"),
    ],
)
def test_refused_on_save(cases, message):
    with pytest.raises(ValueError, match=message):
        save("switch", cases=cases)


@pytest.mark.parametrize("value", HOSTILE)
def test_data_stays_data(value):
    fields = {"value": {"whole": "{{ $input }}", "part": ["<{{ $input | string }}>"]}}
    assert run("value", fields, input=value) == {"whole": value, "part": [f"<{value}>"]}
    echo = Run(
        "switch",
        {"cases": [{"when": "$input == $item", "branch": "same"}]},
        input=value,
        item=value,
    )
    assert (echo.finish(), echo.step.branch) == (value, "same")


def test_loading_every_kind_and_following_a_path_imports_nothing_heavy():
    script = """
import sys
from tockwork import actions, expressions
for name in actions.KINDS:
    actions.kind(name)
expressions.render("{{ $run.id }}", expressions.Scope({}, run={"id": 1}, zone="UTC"))
print(*{"boto3", "botocore", "jinja2", "pydantic", "urllib3"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []
