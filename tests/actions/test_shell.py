from pathlib import Path

import pytest

from testbed.server import eventually
from tests.actions.harness import Run, run, save
from tockwork.actions.step import ActionFailed


def shell(command, *, input=None, **fields):
    return run("shell", {"command": command, **fields}, input=input)


def is_gone(pid):
    try:
        return ") Z " in Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("echo hello", "hello"),
        ("""echo '{"rows": [1, 2]}'""", {"rows": [1, 2]}),
        ("echo 42", 42),
        ("echo 007", "007"),
        ("echo NaN", "NaN"),
        ("true", ""),
        (r"printf 'a\377b\n\n'", "a\ufffdb\n"),
        ("cat", ""),
        (["echo", 5, True, "$HOME"], "5 true $HOME"),
    ],
)
def test_output(command, output):
    assert shell(command) == output


def test_both_streams_are_logged_and_only_standard_output_is_the_output():
    started = Run("shell", {"command": "echo out; echo päivä >&2"})
    assert started.finish() == "out"
    assert sorted(started.log.splitlines()) == ["out", "päivä"]


@pytest.mark.parametrize(("halves", "between"), [("1", "2"), ("2", "1")])
def test_one_stream_never_splits_a_line_of_the_other(halves, between):
    parts = [f"printf sec >&{halves}", f"echo x >&{between}", f"echo ret >&{halves}"]
    started = Run("shell", {"command": "; sleep .05; ".join(parts)})
    started.finish()
    assert sorted(started.log.splitlines()) == ["secret", "x"]


@pytest.mark.parametrize(
    ("fields", "message", "output"),
    [
        ({"command": "echo 1; echo a >&2; echo why >&2; exit 3"}, "status 3: why$", 1),
        ({"command": "printf %05000d 1 >&2; exit 3"}, "status 3$", None),
        ({"command": "kill -9 $$"}, "ended by signal 9", None),
        ({"command": ["./nowhere"]}, "cannot run ./nowhere: No such file", None),
        ({"command": "true", "cwd": "/nowhere"}, "cannot enter /nowhere: No such file", None),
        ({"command": ["echo", "{{ 'x' * 3000000 }}"]}, "too long for the system", None),
        ({"command": "echo {{ '\\x00' }}"}, "NUL", None),
        ({"command": ["echo", "{{ '\\x00' }}"]}, "NUL", None),
        ({"command": "pwd", "cwd": "a/{{ $input }}"}, r"gives \.\. as a part of cwd", None),
    ],
)
def test_failure(fields, message, output):
    with pytest.raises(ActionFailed, match=message) as failure:
        run("shell", fields, input="../..")
    assert failure.value.output == output


def test_the_input_folder_holds_a_file_only_when_there_is_input():
    assert run("shell", {"command": 'ls -A "$TOCKWORK_INPUT"'}) == ""
    assert shell('cat "$TOCKWORK_INPUT/input.json"', input={"a": "ä"}) == {"a": "ä"}
    assert not Path(shell('echo "$TOCKWORK_INPUT"')).exists()


def test_environment():
    command = "echo $PORT $NAME $TOCKWORK_JOB $TOCKWORK_ATTEMPT $TOCKWORK_SCHEDULED_FOR"
    output = shell(command, env={"PORT": 80, "NAME": "{{ $input }}"}, input="Ann")
    assert output == "80 Ann report 1 2027-01-15T08:00:00.000Z"


def test_paths_start_in_the_jobs_folder(tmp_path):
    script = tmp_path / "tools" / "where.sh"
    script.parent.mkdir()
    script.write_text("#!/bin/sh\npwd\n")
    script.chmod(0o755)
    assert run("shell", {"command": ["./tools/where.sh"]}, folder=tmp_path) == str(tmp_path)
    inside = {"command": ["./where.sh"], "cwd": "tools"}
    assert run("shell", inside, folder=tmp_path) == str(script.parent)


def test_a_shell_with_options():
    with pytest.raises(ActionFailed, match="status 1"):
        shell("false | echo {{ 1 }}", shell="bash -euo pipefail")


def test_a_value_too_long_for_the_environment_still_reaches_a_script():
    value = "$(x) ä\n" * 100_000
    assert shell("printf '<%s>' {{ $input }}", input=value) == f"<{value}>"


def test_cancelling_kills_the_group_and_logs_what_was_printed():
    command = "trap '' TERM INT; printf 'so far'; sleep 600 & echo $$ $! >&2; wait"
    started = Run("shell", {"command": command})
    started.cancel_when(lambda: started.log)
    pids, printed = started.log.splitlines()
    eventually(lambda: all(map(is_gone, pids.split())))
    assert printed == "so far"


def test_a_flood_on_standard_error_can_be_cancelled():
    started = Run("shell", {"command": "yes >&2"})
    started.cancel_when(lambda: started.logged)
    assert started.log.startswith("y\ny\n")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"command": []}, "a command is"),
        ({"command": " "}, "a command is"),
        ({"command": ["echo", {"a": 1}]}, "put it in quotes"),
        ({"command": ["ls"], "shell": "bash"}, "only when command is one string"),
        ({"command": "ls", "shell": "{{ $input }}"}, "cannot hold an expression"),
        ({"command": "print({{ $input }})", "shell": "python3"}, "POSIX shell"),
        ({"command": "ls", "env": {"{{ $input }}": "x"}}, "not the name"),
        ({"command": "ls \0"}, "NUL"),
        ({"command": ["sudo", "sh", "-c", "echo {{ $input }}"]}, "a shell reads again"),
    ],
)
def test_refused_on_save(fields, message):
    with pytest.raises(ValueError, match=message):
        save("shell", **fields)
