"""A value reaches a shell as one word, wherever its expression stands."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.actions.harness import HOSTILE, run, save
from tockwork.actions.shell_script import with_variables
from tockwork.actions.step import ActionFailed

# In a script V is the expression, and in its output V is the value. Two words would show as <a><b>.
PLACES = [
    ("show V", "<V>"),
    ("show aVb V", "<aVb><V>"),
    ('show "V"', "<V>"),
    ("show 'V'", "<V>"),
    ("""show "it's V" 'a "V" b'""", """<it's V><a "V" b>"""),
    (r"""show \'V\" "\"V" '\V'""", r"""<'V"><"V><\V>"""),
    ('show $V "$V" "${x}V" "$xV" a#V', "<$V><$V><V><V><a#V>"),
    ('show "$(show V "V" \'V\')" V', "<<V><V><V>><V>"),
    ('show "$(show "$(show V)")V"', "<<<V>>V>"),
    ('show "`show V "V"`"', "<<V><V>>"),
    ('show "$(case a in a) show V;; (b) ;; esac) V"', "<<V> V>"),
    ('show "$( (show V); show V )"', "<<V><V>>"),
    ("# it's a comment V\nshow V # \"\n", "<V>"),
    ("show \\\n  V", "<V>"),
    ('y=V; export z=V; show "$y" "$z"', "<V><V>"),
    ('for y in V; do show "$y"; done', "<V>"),
    ("case abc in V) show bad;; *) show V;; esac", "<V>"),
    ("""show $((1 << (2))) ${x:-"'"} "${x:-a b}" $# V""", "<4><'><a b><0><V>"),
    ("[ V = V ] && show V", "<V>"),
    ("""sh -c 'printf "<%s>" "$1"' - V""", "<V>"),
    ('cat <<EOF\nit\'s "V" $(show V) $V\nEOF\nshow V', 'it\'s "V" <V> $V\n<V>'),
    ("cat <<'EOF'\n$HOME `x` \\ V\\\nEOF\nshow V", "$HOME `x` \\ V\\\n<V>"),
    ('cat <<-"A" | cat; cat <<B\n\t$x V\n\tA\n\'V\nB\nshow V', "$x V\n'V\n<V>"),
    ("cat <<\\EOF\nit's $x\nEOF\nshow V", "it's $x\n<V>"),
    ('show "$(cat <<EOF\n) V.\nEOF\n)"', "<) V.>"),
]
BASH_PLACES = [
    ("cat <<< V; show V", "V\n<V>"),
    ("[[ V == V ]] && show $'\\'' V", "<'><V>"),
    ('y=(V b); show "${y[0]}"; cat <(show V)', "<V><V>"),
    ("for ((i = 0; i < 1; i++)); do show V; done", "<V>"),
]
SHOW = "show() { printf '<%s>' \"$@\"; }\n"


@pytest.mark.parametrize(
    ("shell", "script", "output"),
    [
        *((shell, *place) for shell in ("sh", "bash") for place in PLACES),
        *(("bash", *place) for place in BASH_PLACES),
    ],
)
def test_every_value_in_every_place(shell, script, output, tmp_path):
    (tmp_path / "something for a glob to match").touch()
    each = [script.replace("V", f"{{{{ $input[{n}] }}}}") for n in range(len(HOSTILE))]
    fields = {"command": SHOW + "\n".join(each), "shell": shell}
    printed = run("shell", fields, input=HOSTILE, folder=tmp_path)
    assert printed == "".join(output.replace("V", value) for value in HOSTILE)
    assert not (tmp_path / "pwned").exists()


@pytest.mark.parametrize("value", HOSTILE)
@pytest.mark.parametrize(
    "fields",
    [
        {"command": ["printf", "<%s>", "{{ $input }}"]},
        {"command": ["sh", "-c", "printf '<%s>' {{ $input }}"]},
        {
            "command": [
                "/usr/bin/env",
                "bash",
                "-o",
                "pipefail",
                "-ec",
                "printf '<%s>' '{{ $input }}'",
            ]
        },
        {"command": ["sh", "-c", "printf '<%s>' \"$1\"", "-", "{{ $input }}"]},
        {"command": "printf '<%s>' \"$X\"", "env": {"X": "{{ $input }}"}},
        {"command": """printf '%s %s' "printf '<%s>'" {{ $input | shellquote }} | sh"""},
    ],
)
def test_lists_the_environment_and_a_second_shell(fields, value, tmp_path):
    assert run("shell", fields, input=value, folder=tmp_path) == f"<{value}>"
    assert not (tmp_path / "pwned").exists()


def test_other_types_arrive_as_one_word_of_json():
    command = SHOW + "show {{ [1, 'a b'] }} {{ none }} {{ true }}"
    assert run("shell", {"command": command}) == '<[1,"a b"]><null><true>'


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo ${a[V]}", r"inside \$\{"),
        ("echo ${a:V }", r"inside \$\{"),
        ("eval echo V", "after eval"),
        ("if true; then A=1 command eval 'V'; fi", "after eval"),
        ("trap 'rm V' EXIT", "after trap"),
        ("echo x >& V", "after >&"),
        ("sudo -u me /bin/bash -lc 'echo V'", "a shell reads again"),
        ("sh <<EOF\necho V\nEOF", "a shell reads again"),
        ("cat <<V\nx", "ends a here-document"),
        ("cat <<'a b'\nV\na b", "plain word"),
        ("echo \\V", "backslash"),
        ("echo $'V'", "plain quotes"),
        ("echo `echo \\$x V`", "backquotes"),
        ("echo 'V", "lacks a closing '"),
        ("echo " + "$(" * 5000 + " V", "nested too deeply"),
    ],
    ids=lambda text: text[:40],
)
def test_places_that_cannot_be_made_safe_are_refused_on_save(script, message):
    with pytest.raises(ValueError, match=message):
        save("shell", command=script.replace("V", "{{ $input }}"))


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_arithmetic_takes_whole_numbers(shell):
    command = "a={{ $input }}; echo $((a + B + {{ $input }}))"
    fields = {"command": command, "shell": shell, "env": {"B": "{{ $input }}"}}
    assert run("shell", fields, input="14") == 42
    with pytest.raises(ActionFailed, match="not a whole number"):
        run("shell", fields, input="PATH=1")


# Each would run the value in $n, were it not stopped.
EVALUATING = [
    's=abcdef; echo "${s:0:$n}"',
    's=abcdef; echo "${s:n}"',
    "echo $((n + 1))",
    "echo $(( ((((n)))) ))",
    "echo $[n]",
    "m=n; ((m > 1))",
    "for ((i = 0; i < n; i++)); do :; done",
    "let m=n+1",
    "[[ $n -eq 1 ]]",
    "[[ a && 1 -lt n ]]",
    "[[ -v $n ]]",
    '[ -v "$n" ]',
    'a=(1 2); echo "${a[n]}"',
    "a[$n]=1",
    "a=([n]=1)",
    'echo "${!n}"',
    'echo "${n@P}"',
    'read "$n" <<< 1',
    'printf -v "$n" 1',
    'z=(1); unset "$n"',
    'declare "$n=1"',
    "declare -i m=$n",
    "declare -i m; m=$n",
    'declare -i m; read -r m <<< "$n"',
    'declare -n m=$n; echo "$m"',
    "RANDOM=$n",
    'f() { local m=$1; echo $((m)); }; f "$n"',
    'f() { echo $(($1)); }; f "$n"',
    'echo "$n" | while read -r m; do echo $((m)); done',
    'x=$(echo "$((n))")',
    "echo $((FROM_ENV))",
    """m=$(tr -d '"' < "$TOCKWORK_INPUT/input.json"); echo $((m))""",
    """echo $(( $(tr -d '"' < "$TOCKWORK_INPUT/input.json") ))""",
    "cat <<EOF\n$((n))\nEOF",
    'while read -r m; do :; done <<< "$((n))"',
    "case 1 in $((n))) ;; esac",
    "case $((n)) in 1) ;; esac",
    "echo 'echo $((n))' > part; . ./part",
    """echo 'echo $(($1))' > part; bash part "$n\"""",
    "eval 'echo $((n))'",
    "[[ $n =~ (.*) ]]; echo $((BASH_REMATCH[1]))",
]


@pytest.mark.parametrize("shell", ["bash", "bash --posix"])
@pytest.mark.parametrize("script", EVALUATING)
def test_a_value_never_runs_wherever_it_travels(script, shell, tmp_path):
    command = f"n={{{{ $input }}}}; {script}"
    fields = {"command": command, "shell": shell, "env": {"FROM_ENV": "{{ $input }}"}}
    with pytest.raises(ActionFailed, match=r"run a command that is hidden|could run as a command"):
        run("shell", fields, input="z[$(touch pwned)]", folder=tmp_path)
    assert not (tmp_path / "pwned").exists()


@pytest.mark.parametrize(
    "script", ['let "a[$n]++"', 'm="a[$n]"; ((m))', 'declare -a a="($n)"', "echo >&$n"]
)
def test_a_bare_substitution_never_runs(script, tmp_path):
    fields = {"command": f"n={{{{ $input }}}}; {script}", "shell": "bash"}
    with pytest.raises(ActionFailed, match="hidden in a value"):
        run("shell", fields, input="`touch pwned`", folder=tmp_path)
    assert not (tmp_path / "pwned").exists()


@pytest.mark.parametrize("value", ["see [`x`](url) and $(this)", "rows[$(date)]"])
def test_text_that_looks_like_code_is_usable_beside_arithmetic(value):
    script = """
        v={{ $input }}; declare -i n=2; declare -A seen
        f() { local text="$1"; printf '%s|%d|' "$text" $((n + 1)); }
        f "$v"; export V="a $v"; read -r line <<< "$v"; read -r line <<< "$line"
        [[ $v == "$line" && $n -eq 2 && abc =~ (b) ]]; printf '%s|' "${BASH_REMATCH[1]}"
        false | true || printf '%s|' "${PIPESTATUS[0]}"; : last; echo "$_|${v:0:3}"
    """
    printed = run("shell", {"command": script, "shell": "bash -euo pipefail"}, input=value)
    assert printed == f"{value}|3|b|1|last|{value[:3]}"


@pytest.mark.parametrize(
    "parts",
    [
        ["z[", "$(touch pwned)]"],
        ["z", "[$(touch pwned)]"],
        ["z[$", "(touch pwned)]"],
        ["z[y[0]+`touch pwned`]", ""],
        ['z["]"$(touch pwned)]', ""],
    ],
)
def test_a_value_in_pieces_or_in_disguise_never_runs(parts, tmp_path):
    command = "b={{ $input[1] }}; a={{ $input[0] }}; echo $(($a$b))"
    with pytest.raises(ActionFailed, match="hidden in a value"):
        run("shell", {"command": command, "shell": "bash"}, input=parts, folder=tmp_path)
    assert not (tmp_path / "pwned").exists()


def test_a_pull_requests_title_is_an_ordinary_value():
    title = "dependabot[bot] bumps `x` to ${version}"
    script = 't={{ $input }}; declare -A n; n[$t]=1; echo "$(( $(echo 1) + 1 )) ${n[$t]} $t"'
    assert run("shell", {"command": script, "shell": "bash"}, input=title) == f"2 1 {title}"


FRAGMENTS = [*"'\"`\\$(){}[]#\n ;|&<>a=", "$(", "${", "<<E", "<<'E'", "\nE\n", "case ", "{{ 1 }}"]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=25))
def test_any_script_is_translated_or_refused(fragments):
    template = "".join(fragments)
    try:
        script = with_variables(template)
    except ValueError:
        return
    assert script.count("TOCKWORK_VALUE_") >= template.count("{{ 1 }}")
