"""The interface that the kinds of action and trigger share, and that the rest keeps to it."""

import re
from pathlib import Path

import pytest

import tockwork
from tockwork import actions, triggers

SOURCE = Path(tockwork.__file__).parent
MODULES = {**actions.KINDS, **triggers.KINDS}
REGISTRIES = {"tockwork.actions.__init__", "tockwork.triggers.__init__"}
EVERYDAY_WORDS = {"python", "shell", "http", "lambda", "aws", "value", "wait"}
"""These also name programs, protocols and services, so they count only beside the word "kind"."""


def kinds_named(line):
    about_a_kind = "kind" in re.sub(r"backend.?kind", "", line.lower())
    quoted = set(re.findall(r"""["']([a-z-]+)["']""", line)) & MODULES.keys()
    return quoted if about_a_kind else quoted - EVERYDAY_WORDS


def misplaced_names(source):
    for path in sorted(source.rglob("*.py")):
        module = ".".join(("tockwork", *path.relative_to(source).with_suffix("").parts))
        for number, line in enumerate(path.read_text().splitlines(), 1):
            for name in kinds_named(line):
                if module not in {MODULES[name], *REGISTRIES}:
                    yield f"{module}:{number} {name}"


def test_a_kind_is_named_only_in_its_own_module_and_the_registry():
    assert list(misplaced_names(SOURCE)) == []


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ('if step["kind"] == "python":', "python"),
        ('action = {"kind": "aws"}', "aws"),
        ('actions.kind("shell").run', "shell"),
        ("url if job['trigger'] == 'webhook' else None", "webhook"),
        ('case "folder-watch":', "folder-watch"),
    ],
)
def test_the_search_finds_a_misplaced_name(tmp_path, line, name):
    (tmp_path / "stray.py").write_text(f'client("lambda")\nbackend.kind == "aws"\n{line}\n')
    assert list(misplaced_names(tmp_path)) == [f"tockwork.stray:3 {name}"]


@pytest.mark.parametrize("registry", [actions, triggers])
def test_each_kind_has_the_name_that_it_is_registered_under(registry):
    assert [registry.kind(name).name for name in registry.KINDS] == list(registry.KINDS)


def test_modules_and_branches_come_from_the_kinds_that_have_them():
    cases = [{"when": "true", "branch": branch} for branch in ("a", "b", "a")]
    steps = [
        {"kind": "python", "call": "reports.daily:send"},
        {"kind": "switch", "cases": cases, "default": "b"},
        {"kind": "from-a-later-version"},
    ]
    assert actions.python_modules(steps) == ["reports.daily:send"]
    assert [actions.branches(step) for step in steps] == [[], ["b", "a"], []]


def test_only_a_webhook_is_pushed():
    names = [*triggers.KINDS, "from-a-later-version", None]
    assert [name for name in names if triggers.pushed_kind(name)] == ["webhook"]
