"""Data does not run as code when a script decodes it, or is started as `sh` where that is bash."""

import base64
import gzip
import os
import shutil
import sys
from urllib.parse import quote

import pytest

from tests.actions.harness import run
from tockwork.actions.step import ActionFailed

HIDDEN = "z[$(touch pwned)]"
STOPPED = r"hidden in a value|could run as a command"


def b64(content):
    return base64.encodebytes(content if isinstance(content, bytes) else content.encode()).decode()


DECODINGS = {
    'base64 -d <<< "$v"': b64,
    'base64 -d <<< "$v" | base64 -d': lambda text: b64(b64(text)),
    'base64 -d <<< "$v" | gunzip': lambda text: b64(gzip.compress(text.encode())),
    'base32 -d <<< "$v"': lambda text: base64.b32encode(text.encode()).decode(),
    'basenc -d --base16 <<< "$v"': lambda text: text.encode().hex().upper(),
    r'printf %b "${v//%/\\x}"': quote,
    'echo -e "$v"': lambda text: "".join(f"\\0{ord(one):o}" for one in text),
}
ALTERATIONS = {
    'tr -d _ <<< "$v"': "_".join,
    'base64 -d <<< "$v" | tr b-z a-y': lambda text: b64(
        "".join(chr(ord(one) + 1) if "a" <= one < "z" else one for one in text.replace("z", "y"))
    ),
}


@pytest.mark.parametrize(
    ("decoder", "use"),
    [
        *((one, "n=$(D); echo $((n + 1))") for one in DECODINGS | ALTERATIONS),
        *((one, "echo $(( $(D) + 1 ))") for one in DECODINGS),
    ],
)
def test_decoded_text_is_used_but_never_run(decoder, use, tmp_path):
    encode = (DECODINGS | ALTERATIONS)[decoder]
    fields = {"command": "v={{ $input }}; " + use.replace("D", decoder), "shell": "bash"}

    assert run("shell", fields, input=encode("41"), folder=tmp_path) == 42
    with pytest.raises(ActionFailed, match=STOPPED):
        run("shell", fields, input=encode(HIDDEN), folder=tmp_path)
    assert not (tmp_path / "pwned").exists()


def test_a_script_file_that_decodes_its_input_is_stopped(tmp_path):
    script = """n=$(tr -d '"' < "$TOCKWORK_INPUT/input.json" | base64 -d); echo $((n))"""
    (tmp_path / "count.sh").write_text(script)
    fields = {"command": ["bash", "count.sh"]}
    with pytest.raises(ActionFailed, match=STOPPED):
        run("shell", fields, input=b64(HIDDEN).strip(), folder=tmp_path)
    assert not (tmp_path / "pwned").exists()


def test_a_stray_byte_does_not_hide_decoded_text(tmp_path):
    fields = {"command": "echo $(( $(base64 -d <<< {{ $input }}) ))", "shell": "bash"}
    with pytest.raises(ActionFailed, match=STOPPED):
        run("shell", fields, input=b64(HIDDEN.encode() + b"\xff"), folder=tmp_path)
    assert not (tmp_path / "pwned").exists()


def test_an_exported_function_is_checked_in_the_shell_that_calls_it(tmp_path):
    command = """f() { let "a[$1]++"; }; export -f f; bash -c 'f "$1"' - {{ $input }}"""
    with pytest.raises(ActionFailed, match=STOPPED):
        run("shell", {"command": command, "shell": "bash"}, input="`touch pwned`", folder=tmp_path)
    assert not (tmp_path / "pwned").exists()


def test_an_attachment_is_decoded_beside_arithmetic(tmp_path):
    content = bytes(range(256)) * 4 + HIDDEN.encode()
    command = "base64 -d <<< {{ $input }} > file; echo $(( $(wc -c < file) ))"
    fields = {"command": command, "shell": "bash"}
    assert run("shell", fields, input=b64(content), folder=tmp_path) == len(content)


@pytest.fixture
def as_on_lambda(tmp_path, monkeypatch):
    """`sh` is bash. Gives a function that writes a script for it."""
    programs = tmp_path / "programs"
    programs.mkdir()
    (programs / "sh").symlink_to(shutil.which("bash"))
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")

    def write(body):
        for file in (tmp_path / "task", programs / "installed-task"):
            file.write_text(f"#!{programs}/sh\n{body}\n")
            file.chmod(0o755)

    return write


STARTS = [
    "sh task {{ $input }}",
    "./task {{ $input }}",
    "installed-task {{ $input }}",
    "timeout 60 ./task {{ $input }}",
    '"$PWD/task" {{ $input }}',
    "cd programs && ./installed-task {{ $input }}",
    "bash --posix task {{ $input }}",
    ["sh", "task", "{{ $input }}"],
    ["./task", "{{ $input }}"],
]


@pytest.mark.parametrize("command", [*STARTS, "sh -c 'echo $(($1 + 1))' - {{ $input }}"], ids=str)
def test_a_script_that_is_started_as_sh_never_runs_a_value(command, as_on_lambda, tmp_path):
    as_on_lambda("echo $(($1 + 1))")

    assert run("shell", {"command": command}, input="41", folder=tmp_path) == 42
    with pytest.raises(ActionFailed, match=STOPPED):
        run("shell", {"command": command}, input=HIDDEN, folder=tmp_path)
    assert not (tmp_path / "pwned").exists()


def test_nor_a_substitution_that_it_puts_in_brackets(as_on_lambda, tmp_path):
    as_on_lambda('let "seen[$1]++"')
    with pytest.raises(ActionFailed, match=STOPPED):
        run("shell", {"command": "./task {{ $input }}"}, input="$(touch pwned)", folder=tmp_path)
    assert not (tmp_path / "pwned").exists()


@pytest.mark.parametrize("command", STARTS[:3])
def test_one_that_evaluates_nothing_takes_any_text(command, as_on_lambda, tmp_path):
    as_on_lambda('printf %s "$1"')
    assert run("shell", {"command": command}, input=HIDDEN, folder=tmp_path) == HIDDEN


LOOP = "s=0; for ((i = 0; i < 4; i++)); do s=$((s + i)); done; echo $s; trap -p"


@pytest.mark.parametrize(
    ("command", "value"),
    [
        (f"t={{{{ $input }}}}; {LOOP}", HIDDEN),
        (f"t={{{{ $input }}}}; n=${{#t}}; ((n)); {LOOP}", "run $(date)"),
        ("bash loop.sh {{ $input }}", "run $(date)"),
    ],
)
def test_a_loop_that_cannot_run_the_value_has_no_trap_to_slow_it(command, value, tmp_path):
    (tmp_path / "loop.sh").write_text(LOOP)
    assert run("shell", {"command": command, "shell": "bash"}, input=value, folder=tmp_path) == 6


@pytest.mark.parametrize("use", ["n=$(D); echo $((n + 1))", "echo $(( $(D) + 1 ))"])
def test_what_another_program_decodes_is_used_but_never_run(use, tmp_path):
    program = "import base64, sys; print(base64.b64decode(sys.argv[1]).decode())"
    (tmp_path / "read.py").write_text(program)
    fields = {"command": use.replace("D", "$PYTHON read.py {{ $input }}"), "shell": "bash"}
    fields["env"] = {"PYTHON": sys.executable}

    assert run("shell", fields, input=b64("41"), folder=tmp_path) == 42
    with pytest.raises(ActionFailed, match=STOPPED):
        run("shell", fields, input=b64(HIDDEN), folder=tmp_path)
    assert not (tmp_path / "pwned").exists()


@pytest.mark.parametrize(
    "command",
    [
        "env -i bash task {{ $input }}",
        "bash -p task {{ $input }}",
        "unset BASH_ENV; bash task {{ $input }}",
        ["env", "-i", "bash", "task", "{{ $input }}"],
        "zsh task {{ $input }}",
        "./task {{ $input }}",
    ],
    ids=str,
)
def test_a_shell_that_loads_no_guard_never_runs_a_value(command, tmp_path):
    zsh = tmp_path / "zsh"
    zsh.write_text('#!/bin/sh\nexec bash -p "$@"\n')
    (tmp_path / "task").write_text("#!/usr/bin/env zsh\necho $(($1 + 1))\n")
    for file in (zsh, tmp_path / "task"):
        file.chmod(0o755)
    fields = {"command": command, "env": {"PATH": f"{tmp_path}:{os.environ['PATH']}"}}

    assert run("shell", fields, input="41", folder=tmp_path) == 42
    with pytest.raises(ActionFailed, match=STOPPED):
        run("shell", fields, input=HIDDEN, folder=tmp_path)
    assert not (tmp_path / "pwned").exists()
