"""What all commands share: help, exit statuses, start-up and documentation."""

import os
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import click
import pytest

from tests.cli.support import COMMAND, cli, on_terminal
from tockwork.cli.main import COMMANDS, tockwork

MANUAL = Path(__file__).parents[2] / "docs" / "cli.md"
SHARED_OPTIONS = {"--state", "--stack", "--json"}


def leaves(name):
    command = tockwork.get_command(click.Context(tockwork), name)
    subcommands = getattr(command, "commands", None)
    return {f"{name} {n}": c for n, c in subcommands.items()} if subcommands else {name: command}


def test_help_lists_every_command():
    shown = cli("--help").stdout
    assert set(re.findall(r"^  ([a-z-]+)  +[A-Z]", shown, re.M)) - {"--version"} == set(COMMANDS)
    assert cli("help").stdout == shown
    assert cli("help", "run").stdout == cli("run", "-h").stdout


def test_version():
    assert cli("--version").stdout == f"tockwork {version('tockwork')}\n"


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_and_flag_is_in_the_help_and_the_manual(name):
    shared, *sections = MANUAL.read_text().split("\n### ")
    [section] = [one for one in sections if name in re.findall(r"[a-z-]+", one.split("\n")[0])]
    for words, command in leaves(name).items():
        assert f"tockwork {words}" in section
        assert command.help.split()[0] in cli(*words.split(), "--help").stdout
        for option in [one for one in command.params if isinstance(one, click.Option)]:
            assert option.help
            flag = max(option.opts, key=len)
            assert re.search(rf"{flag}\b", shared if flag in SHARED_OPTIONS else section), flag


def test_the_manual_names_no_command_that_does_not_exist():
    assert set(re.findall(r"^tockwork ([a-z-]+)", MANUAL.read_text(), re.M)) == set(COMMANDS)


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["job"], "Did you mean 'jobs'?"),
        (["--state", "x", "jobs"], "--state goes after the command's name"),
        (["--stack=prod", "jobs"], "--stack goes after the command's name"),
        (["jobs", "--state", "x", "--stack", "y"], "not both"),
        (["jobs", "--stack", ""], "it is empty"),
        (["validate"], "Missing argument"),
        (["runs", "--status", "fine"], "'fine' is not one of"),
        (["runs", "--since", "15"], "a duration such as 30m"),
        (["run", "a", "--at", "tomorrow"], "'tomorrow' is not a time"),
        (["run", "a", "--key", "k"], "needs --at"),
        (["run", "a", "--input", "{a: 1}"], "not JSON"),
        (
            ["run", "a", "--input", "[1,\n NaN]"],
            "not JSON (invalid character on line 2, at 'NaN]')",
        ),
        (["run", "a", "--input", " "], "not JSON (it is empty)"),
        (["run", "a", "--input", "1e999"], "out of range"),
        (["run", "a", "--input", "[" * 100_000], "nested too deeply"),
        (["schedule", "a", "0 9 * * *"], "standard input"),
        (["serve", "--drain", "8"], "'--drain': 8 has no unit"),
        (["serve", "--port", "70000"], "not in the range"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_wrong_usage_exits_2_with_advice(arguments, advice):
    result = cli(*arguments, exits=2)
    assert advice in result.stderr
    assert result.stdout == ""


def test_without_a_server_the_error_says_how_to_start_one(tmp_path):
    result = cli("jobs", "--json", "--state", tmp_path, exits=1)
    assert "tockwork serve" in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize(
    ("arguments", "allowed"),
    [(["--help"], set()), (["next", "@daily"], {"msgspec"}), (["jobs"], {"msgspec"})],
)
def test_quick_commands_import_nothing_heavy(arguments, allowed, tmp_path):
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments]
    trace = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path).stderr
    imported = set(re.findall(r"\| +([a-z0-9_]+)$", trace, re.M))
    heavy = {"asyncio", "boto3", "jinja2", "msgspec", "pydantic", "rich", "urllib3", "yaml"}
    assert imported & heavy == allowed


def test_a_broken_pipe_is_quiet():
    reading, writing = os.pipe()
    os.close(reading)
    command = [*COMMAND, "next", "* * * * *", "--count", "5000"]
    assert subprocess.run(command, stdout=writing, stderr=subprocess.PIPE).stderr == b""
    os.close(writing)


def test_colour_is_for_terminals_that_want_it():
    assert "\x1b[1m" in on_terminal("next", "@daily")
    assert "\x1b" not in on_terminal("next", "@daily", NO_COLOR="1")
    assert b"\x1b" not in subprocess.check_output([*COMMAND, "next", "@daily"])


def test_a_terminal_gets_errors_broken_between_words(tmp_path):
    shown = on_terminal("jobs", "--state", "nowhere", NO_COLOR="1", COLUMNS="40")
    assert len(shown.splitlines()) > 2
    assert "Start one with `tockwork serve`" in " ".join(shown.split())


def test_a_character_that_the_terminal_lacks_is_spelt_out(tmp_path):
    ascii_only = {**os.environ, "PYTHONIOENCODING": "latin-1"}
    shown = subprocess.check_output([*COMMAND, "init", "日"], env=ascii_only, cwd=tmp_path)
    assert rb"\u65e5/jobs.yaml" in shown


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completion_scripts(shell):
    assert f"_TOCKWORK_COMPLETE={shell}_complete" in cli("completion", shell).stdout


def test_completion_of_commands_options_and_jobs(server):
    def complete(line, state=server.state):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(len(line.split()) - 1)}
        offered = cli(_TOCKWORK_COMPLETE="bash_complete", TOCKWORK_STATE=str(state), **words)
        return [one.removeprefix("plain,") for one in offered.stdout.split()]

    server.save("report")
    server.save("cleanup-reports")
    assert complete("tockwork sch") == ["schema", "schedule", "schedules"]
    assert complete("tockwork backfill --dr") == ["--dry-run"]
    assert complete("tockwork run rep") == ["report"]
    assert complete("tockwork run rep", state=server.folder) == []
