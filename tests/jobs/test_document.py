import contextlib
import json
import resource
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.jobs.building import refusal
from tockwork import limits
from tockwork.errors import InvalidJobs
from tockwork.jobs.document import Document
from tockwork.jobs.export import from_yaml


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("15:00", "15:00"),
        ("9:00:30", "9:00:30"),
        ("on", "on"),
        ("NO", "NO"),
        ("yes", "yes"),
        ("2027-12-24", "2027-12-24"),
        ("1_000", "1_000"),
        ("=", "="),
        ("09", 9),
        ("010", 10),
        ("0o17", 15),
        ("0x1F", 31),
        ("-1.5", -1.5),
        ("1e3", 1000.0),
        ("12345678901234567.89", "12345678901234567.89"),
        ("[0.1234567890123456789012, 3.10]", ["0.1234567890123456789012", 3.1]),
        ("+0.10000000000000001", 0.1),
        ("1e-999", "1e-999"),
        ("1.2.3", "1.2.3"),
        ("TRUE", True),
        ("~", None),
        ("", None),
        ("'12'", "12"),
        ("!!str 12", "12"),
        ("0 9 * * 1,3", "0 9 * * 1,3"),
    ],
)
def test_scalars_follow_yaml_1_2(written, value):
    read = from_yaml(f"key: {written}")["key"]
    assert (read, type(read)) == (value, type(value))


def test_keys_are_always_text():
    assert list(from_yaml("on: 1\n007: 2\ntrue: 3\nnull: 4\n'<<': 5")) == [
        *("on", "007", "true", "null", "<<")
    ]


def test_anchors_and_merge_keys():
    text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: &z 2}\nc:\n  x: *z\n  <<: [*a, *b]"
    assert from_yaml(text)["c"] == {"x": 2, "y": 1, "z": 2}
    assert [Document(text).find(("c", key))[1] for key in "xyz"] == [4, 1, 2]


def test_markers_around_one_document_are_fine():
    assert from_yaml("---\na: 1\n---\n") == {"a": 1}


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("a: 1\nschedule: */5 * * * *", 2, "put this in quotes: */5 * * * *"),
        ("schedule: * * * * *", 1, "put this in quotes: * * * * *"),
        ("schedule:\n  - @daily", 2, "put this in quotes: @daily"),
        ("url: {{ $vars.url }}", 1, "put this in quotes: {{ $vars.url }}"),
        ("url: {{ $vars.url }}/stats", 1, "put this in quotes: {{ $vars.url }}/stats"),
        ("a: {command: echo {{ $input }}}", 1, "in quotes"),
        ("command: echo note: done", 1, "put this in quotes: echo note: done"),
        ("a: {days: Mon,Tue}", 1, "a value that has a comma in quotes"),
        ("ä: {kind:daily}", 1, "write 'key: value' with a space"),
        ("a: !Ref b", 1, "read as a YAML tag"),
        ("a: !!python/object/apply:print [1]", 1, "read as a YAML tag"),
        ("a:\n\tb: 1", 2, "indent with spaces, not tabs"),
        ("a:\n\u00a0\u00a0b: 1", 2, "non-breaking"),
        ("a:\u00a01\nb: 2", 2, "non-breaking"),
        ("```yaml\na: 1\n```", 1, "backticks"),
        ('{\n// why\n"a": 1}', 3, "a comment starts with #"),
        ('a: "C:\\data"', 1, "backslash"),
        ("a: 'open\nb: 1\n", 3, "from line 1"),
        ("a: 1\nb: \x07", 2, "control character"),
        ("a: .inf", 1, "JSON has no number"),
        ("a: 1e999", 1, "JSON has no number"),
        pytest.param("a: " + "9" * 5000, 1, "JSON has no number", id="long number"),
        ("a: 1\nb: 2\na: 3", 3, "duplicate key; it is also on line 1"),
        ('{"a": 1,\n"a": 2}', 2, "duplicate key"),
        ('{"a": 1\n"b": 2}', 2, "cannot be read"),
        ("a: *missing", 1, "&missing"),
        ("a: &a [*a]", 1, "&a"),
        ("a: {<<: 5}", 1, "takes a mapping"),
        ("a: 1\n---\nb: 2", 3, "a second document"),
    ],
)
def test_a_fault_names_its_line_and_cause(text, line, words):
    [problem] = refusal(from_yaml, text)
    assert problem.line == line
    assert words in problem.message


def test_a_key_with_a_colon_and_no_value_is_null():
    assert from_yaml("ä: {é: , b: 1}") == {"ä": {"é": None, "b": 1}}


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@given(JSON, st.booleans(), st.sampled_from([None, 2, "\t"]))
def test_json_reads_as_json_does(value, escaped, indent):
    data = {"value": value, "hard": "😀\\ud83d\x7f\x85\u2028\ufeff\uffff"}
    assert from_yaml(json.dumps(data, ensure_ascii=escaped, indent=indent)) == data


@settings(max_examples=500)
@given(
    st.lists(
        st.sampled_from([*"{}[]:,-?#|>'\"\\!%@ \t\n", "a", "1", "<<", "&a", "*a", ": ", "---"])
    )
)
def test_any_text_is_read_or_refused(pieces):
    with contextlib.suppress(InvalidJobs):
        data = from_yaml("".join(pieces))
        assert json.loads(json.dumps(data)) == data


def levels(first, next_level, count=30):
    lines = [f"x-{n}: &a{n} {next_level.replace('@', f'*a{n - 1}')}" for n in range(1, count)]
    return "\n".join([f"x-0: &a0 {first}", *lines, "jobs: {}"])


VAR = "x" * 100_000
HOSTILE = {
    "aliases": (levels("[x, x]", "[@, @, @, @, @]"), "expand"),
    "merges": (levels("{a: 1}", "{<<: [@, @, @], b: @}"), "expand"),
    "depth through aliases": (levels("[]", "[@]", 500), "nested"),
    "brackets": ("jobs: " + "[" * 1_000_000, "nest"),
    "dashes": ("- " * 500_000, "nested"),
    "vars": (f"vars: {{v: {VAR}}}\njobs: {{a: {{x: '{'{{ $vars.v }}' * 50_000}'}}}}", "expand"),
    "defaults": (
        f"defaults: {{description: {VAR}}}\njobs:\n" + "".join(f" j{n}:\n" for n in range(20_000)),
        "expand",
    ),
}


@pytest.mark.parametrize(("text", "words"), HOSTILE.values(), ids=HOSTILE)
def test_a_hostile_file_is_refused_under_a_memory_and_time_cap(write, text, words):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (400 * limits.MB, 400 * limits.MB))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    code = "import sys; from tockwork.jobs.loader import read; print(*read(sys.argv[1:]).problems)"
    said = subprocess.check_output([sys.executable, "-c", code, write(text)], preexec_fn=cap)
    assert words in said.decode()
