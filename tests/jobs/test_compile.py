import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.jobs.building import ACTION, NOW, compiled, refusal, spec_of
from tockwork import actions, limits, triggers
from tockwork.errors import InvalidJobs
from tockwork.jobs import points
from tockwork.jobs.compile import compile_job, origin_of
from tockwork.jobs.model import Job, keys_of
from tockwork.jobs.spec import Notify, Retry, Spec
from tockwork.schedule.instants import DAY, HOUR, MINUTE, SECOND, to_iso
from tockwork.schedule.preview import coming_starts

CHILD = {"kind": "afterParent", "parent": "a"}
DAILY = {"kind": "daily", "time": "9:00"}
WEBHOOK = {"kind": "webhook"}
FOLDER = {"kind": "folder-watch", "path": "s3://bucket/in"}
UNTIL = {"action": ACTION, "when": "$result"}


def starts(keys, count=2, **options):
    times = coming_starts(spec_of(keys, **options).timetable, NOW, count)
    return [to_iso(at)[5:16] for at in times]


def test_a_bare_job_has_every_default():
    draft, warnings = compiled({})
    assert draft.spec == Spec(steps=(ACTION,), folder="/app")
    assert json.loads(draft.definition) == {"action": ACTION}
    assert warnings == []


def test_a_key_without_a_value_has_its_default():
    assert spec_of(dict.fromkeys(set(keys_of(Job)) - {"action", "steps"})) == spec_of({})


@pytest.mark.parametrize(
    ("keys", "attribute", "expected"),
    [
        ({"enabled": False}, "enabled", False),
        ({"enabled": "no"}, "enabled", False),
        ({"minDelay": "30 minutes"}, "min_delay", 30 * MINUTE),
        ({"minDelay": "0s"}, "min_delay", None),
        ({"overlap": " SKIP "}, "overlap", "skip"),
        ({"concurrency": 3}, "overlap", "queue"),
        ({"concurrency": 3, "overlap": "replace"}, "concurrency", 3),
        ({"catchUp": "None"}, "catch_up", "none"),
        ({"catchUpWindow": "2h"}, "catch_up_window", 2 * HOUR),
        ({"timeout": "1h30m"}, "timeout", 90 * MINUTE),
        ({"retry": 4}, "retry", Retry(4, (MINUTE, 5 * MINUTE, 15 * MINUTE))),
        ({"retry": 0}, "retry", None),
        ({"retry": {"count": 5, "delays": "10s"}}, "retry", Retry(5, (10 * SECOND,))),
        ({"retry": {"delays": ["0s", "1m"]}}, "retry", Retry(2, (0, MINUTE))),
        ({"onFailure": 911}, "on_failure", "911"),
        ({"notify": "ops@example.com"}, "notify", Notify(("ops@example.com",))),
        (
            {"notify": {"to": ["a@b.fi", "a@b.fi"], "on": "Succeeded", "after": 3}},
            "notify",
            Notify(("a@b.fi",), ("succeeded",), 3),
        ),
        ({"expectSuccessEvery": "26h"}, "expect_success_every", 26 * HOUR),
        ({"retention": "7d"}, "retention", 7 * DAY),
        ({"description": "Yöajo"}, "description", "Yöajo"),
        ({"tags": ["etl", 2027, "etl"]}, "tags", ("etl", "2027")),
        ({"tags": "etl"}, "tags", ("etl",)),
    ],
)
def test_keys(keys, attribute, expected):
    spec = spec_of(keys)
    assert getattr(spec, attribute) == expected
    assert msgspec.json.decode(msgspec.json.encode(spec), type=Spec) == spec


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ({"kind": "hourly", "minute": 30}, ["03-01T12:30", "03-01T13:30"]),
        ({"kind": " DAILY ", "time": "9am"}, ["03-02T09:00", "03-03T09:00"]),
        (
            {"kind": "weekly", "days": ["tue", "SUN"], "time": "9:00"},
            ["03-02T09:00", "03-07T09:00"],
        ),
        ({"kind": "monthly", "day": "last", "time": "23:00"}, ["03-31T23:00", "04-30T23:00"]),
        ({"kind": "cron", "expression": "0 9 * * Fri#2"}, ["03-12T09:00", "04-09T09:00"]),
        ({"kind": "interval", "every": "90m"}, ["03-01T13:30", "03-01T15:00"]),
        ({"kind": "interval", "every": "2d", "from": "2027-03-05"}, ["03-05T00:00", "03-07T00:00"]),
        ({"kind": "once", "at": "2027-06-01T10:00+02:00"}, ["06-01T08:00"]),
        ("TZ=Asia/Tokyo\n0 9 * * *  # morning", ["03-02T00:00", "03-03T00:00"]),
        (["0 13 * * *", "0 14 * * *", CHILD], ["03-01T13:00", "03-01T14:00"]),
        ([DAILY, DAILY], ["03-02T09:00", "03-02T09:00"]),
        ("# nothing yet", []),
        ([], []),
    ],
)
def test_clock_points(schedule, expected):
    assert starts({"schedule": schedule}) == expected


def test_zones_in_order_of_precedence():
    installed = {"settings": {"timezone": "Asia/Tokyo"}}
    own = {"timezone": "europe/oslo"}
    assert spec_of({}, **installed).timetable.zone == "Asia/Tokyo"
    assert spec_of(own, **installed).timetable.zone == "Europe/Oslo"
    assert spec_of(own | {"schedule": "TZ=UTC"}, **installed).timetable.zone == "UTC"


def test_times_without_an_offset_are_in_the_zone_of_the_tz_line():
    once = {"kind": "once", "at": "2027-06-01T09:00"}
    assert starts({"schedule": [once, "TZ=Asia/Tokyo"], "timezone": "UTC"}) == ["06-01T00:00"]


@pytest.mark.parametrize("keys", [{"timezone": "Mars/Base"}, {"schedule": "TZ=Mars/Base"}])
def test_an_unknown_zone_falls_back_only_when_asked(keys):
    assert "not a time zone" in refusal(compiled, keys)[0].message
    lenient = {"timezone": "Asia/Tokyo", "unknownTimezone": "fallback"}
    draft, [warning] = compiled(keys, settings=lenient)
    assert draft.spec.timetable.zone == "Asia/Tokyo"
    assert "Mars/Base" in warning.message


def test_bounds_and_exceptions():
    keys = {
        "schedule": DAILY,
        "startAt": "2027-12-23",
        "endAt": "2027-12-28",
        "except": {"dates": "2027-12-27", "holidays": "fi"},
    }
    assert starts(keys, 9) == ["12-23T09:00", "12-28T09:00"]


def test_jitter_is_stable_for_a_job_and_differs_between_jobs():
    offsets = [spec_of({"jitter": "10m"}, name=name).timetable.jitter for name in "aab"]
    assert offsets[0] == offsets[1] != offsets[2]
    assert max(offsets) < 10 * MINUTE


def test_respelling_or_reordering_edges_keeps_their_ids():
    each = CHILD | {"forEach": "$parent.rows"}
    join = {"kind": "afterAll", "parents": ["b", "a"], "within": "24h"}
    respelled = [
        {"kind": "afterall", "parents": ["a", "b"], "within": "1d"},
        CHILD | {"forEach": "{{ $parent.rows }}", "on": "SUCCEEDED"},
    ]
    assert spec_of({"schedule": [each, join]}).edges == spec_of({"schedule": respelled}).edges


def test_every_edge_has_a_short_id_of_its_own():
    schedule = [
        CHILD,
        CHILD,
        CHILD | {"on": "failed"},
        CHILD | {"branch": "-"},
        CHILD | {"branch": "x" * 2000},
        {"kind": "afterAll", "parents": ["a"]},
    ]
    ids = {edge.id for edge in spec_of({"schedule": schedule}).edges}
    assert len(ids) == len(schedule)
    assert max(map(len, ids)) < 256


def test_steps_keep_their_names_and_until_gets_its_defaults():
    steps = [ACTION | {"name": "first"}, {"kind": "Value", "value": None, "until": UNTIL}]
    assert spec_of({"steps": steps}).steps == (
        {"kind": "value", "value": 1, "name": "first"},
        {"kind": "value", "value": None, "until": UNTIL | {"every": 30 * SECOND, "timeout": DAY}},
    )


def test_a_watchers_source_follows_its_job_and_what_it_watches():
    source = spec_of({"trigger": FOLDER}).trigger.source
    tuned = spec_of({"trigger": FOLDER | {"every": "5s", "when": "{{ $input.size }}"}}).trigger
    assert (tuned.source, tuned.every, tuned.when) == (source, 5 * SECOND, "$input.size")
    assert spec_of({"trigger": FOLDER}, name="other").trigger.source != source
    assert spec_of({"trigger": FOLDER | {"path": "s3://bucket/x"}}).trigger.source != source
    assert spec_of({"trigger": WEBHOOK, "schedule": []}).trigger.source is None


@pytest.mark.parametrize(
    "to",
    [
        "ops+jobs@example.com",
        "https://hooks.slack.com/services/T0/B0/x",
        "arn:aws:sns:eu-north-1:123456789012:alerts",
        "http://127.0.0.1:8000/notice",
        "{{ $secrets.SLACK_HOOK }}",
        "https://example.com/notice?key={{ $secrets.KEY }}",
    ],
)
def test_recipients(to):
    assert spec_of({"notify": {"to": to}}).notify.to == (to,)


@pytest.mark.parametrize(
    ("keys", "field", "words"),
    [
        ({"shedule": []}, "shedule", "did you mean 'schedule'?"),
        ({"min_delay": "1m"}, "min_delay", "did you mean 'minDelay'?"),
        ({"retyr": None}, "retyr", "did you mean 'retry'?"),
        ({"timeout": 30}, "timeout", "has no unit"),
        ({"timeout": "0s"}, "timeout", "longer than zero"),
        ({"enabled": "maybe"}, "enabled", "expected true or false, not 'maybe'"),
        ({"overlap": "que"}, "overlap", "did you mean 'queue'?"),
        ({"catchUp": False}, "catchUp", "use one of latest, all, none"),
        ({"concurrency": 0}, "concurrency", "1"),
        ({"concurrency": limits.CONCURRENCY + 1}, "concurrency", str(limits.CONCURRENCY)),
        ({"retry": True}, "retry", "expected a whole number, not true"),
        ({"retry": -1}, "retry", "0"),
        ({"retry": {"count": 1, "delay": "1m"}}, "retry.delay", "did you mean 'delays'?"),
        ({"retry": {"delays": ["1m", 5]}}, "retry.delays[1]", "has no unit"),
        ({"onFailure": "page me"}, "onFailure", "is not a job name"),
        ({"notify": {"on": ["failed"]}}, "notify.to", "is required"),
        ({"notify": {"to": []}}, "notify.to", "must not be empty"),
        ({"notify": {"to": ["#ops"]}}, "notify.to[0]", "is not an e-mail address"),
        ({"notify": {"to": "a@b.fi\nBcc: c@d.fi"}}, "notify.to", "is not an e-mail address"),
        ({"notify": {"to": "a@b.fi, c@d.fi"}}, "notify.to", "is not an e-mail address"),
        ({"notify": {"to": "{{ $input.to }}"}}, "notify.to", "$secrets.NAME"),
        ({"notify": {"to": "a@b.fi", "on": ["fail"]}}, "notify.on[0]", "did you mean 'failed'?"),
        ({"notify": [f"{n}@b.fi" for n in range(21)]}, "notify", "the limit is 20"),
        ({"timezone": "Europe/Olso"}, "timezone", "Europe/Oslo"),
        ({"startAt": "01/02/2027"}, "startAt", "is not a date or time"),
        ({"startAt": "2028-01-02", "endAt": "2028-01-01"}, "endAt", "before startAt"),
        ({"except": {"dates": ["24.12."]}}, "except.dates[0]", "is not a date"),
        ({"except": {"holidays": "XX"}}, "except.holidays", "XX"),
        ({"schedule": 5}, "schedule", "expected a mapping with a 'kind', not 5"),
        ({"schedule": "0 25 * * *"}, "schedule", "hour: "),
        ({"schedule": ["TZ=UTC", "TZ=Asia/Tokyo"]}, "schedule[1]", "one zone"),
        ({"schedule": {"time": "9:00"}}, "schedule.kind", "is required"),
        ({"schedule": {"kind": None}}, "schedule.kind", "is required"),
        ({"schedule": {"Kind": "daily"}}, "schedule.Kind", "did you mean 'kind'?"),
        ({"schedule": [{"kind": "dayly"}]}, "schedule[0].kind", "did you mean 'daily'?"),
        ({"schedule": [{"kind": "daily"}]}, "schedule[0].time", "is required"),
        ({"schedule": {"kind": "daily", "tiem": "9:00"}}, "schedule.tiem", "mean 'time'?"),
        ({"schedule": DAILY | {"time": 900}}, "schedule.time", "not a time of day"),
        ({"schedule": {"kind": "hourly", "minute": 60}}, "schedule.minute", "60"),
        (
            {"schedule": {"kind": "weekly", "days": None, "time": "9am"}},
            "schedule.days",
            "not nothing",
        ),
        ({"schedule": {"kind": "monthly", "day": 32, "time": "9am"}}, "schedule.day", "32"),
        (
            {"schedule": {"kind": "cron", "expression": "0 0 30 2 *"}},
            "schedule.expression",
            "day: ",
        ),
        ({"schedule": {"kind": "interval", "every": "500ms"}}, "schedule.every", "1s or more"),
        ({"schedule": {"kind": "once", "at": "soon"}}, "schedule.at", "not a date or time"),
        ({"schedule": CHILD | {"on": "skipped"}}, "schedule.on", "succeeded, failed, completed"),
        ({"schedule": CHILD | {"forEach": "$parent.["}}, "schedule.forEach", "$parent.["),
        ({"schedule": CHILD | {"forEach": "[$secrets.A]"}}, "schedule.forEach", "$secrets is not"),
        ({"schedule": {"kind": "afterAll", "parents": ["a", "a"]}}, "schedule.parents", "twice"),
        ({"schedule": [CHILD | {"parent": n} for n in range(41)]}, "schedule", "40 parents"),
        ({"schedule": [CHILD] * 501}, "schedule", "500 points"),
        ({"minDelay": "1m", "overlap": "queue"}, "minDelay", "overlap: queue"),
        ({"minDelay": "1m", "overlap": "replace"}, "minDelay", "overlap: replace"),
        ({"minDelay": "1m", "concurrency": 2}, "minDelay", "concurrency"),
        ({"minDelay": "1m", "schedule": CHILD | {"forEach": "[1]"}}, "minDelay", "forEach"),
        ({"trigger": WEBHOOK, "schedule": DAILY}, "schedule", "always a root"),
        ({"trigger": WEBHOOK, "schedule": CHILD}, "schedule", "always a root"),
        ({"trigger": {"kind": "web-hook"}}, "trigger.kind", "did you mean 'webhook'?"),
        ({"trigger": WEBHOOK | {"every": "1m"}}, "trigger.every", "unknown key"),
        ({"trigger": WEBHOOK | {"wen": "true"}}, "trigger.wen", "did you mean 'when'?"),
        ({"trigger": WEBHOOK | {"when": "$secrets.A == 1"}}, "trigger.when", "$secrets is not"),
        ({"trigger": FOLDER | {"every": "0s"}}, "trigger.every", "1s or more"),
        ({"action": None}, "action", "is required"),
        ({"action": "echo hi"}, "action", "expected a mapping with a 'kind'"),
        ({"action": [ACTION]}, "action", "goes under 'steps'"),
        ({"action": ACTION, "steps": [ACTION]}, "steps", "not both"),
        ({"action": {"kind": "pyhton"}}, "action.kind", "did you mean 'python'?"),
        ({"action": {"kind": "http", "uri": "http://a.fi"}}, "action.uri", "did you mean 'url'?"),
        ({"action": {"kind": "http", "url": 5}}, "action.url", "expected text, not 5"),
        ({"action": {"kind": "switch", "cases": []}}, "action", "at least one case"),
        (
            {"action": {"kind": "switch", "cases": [{"when": "1", "brnch": "a"}]}},
            "action.cases[0].brnch",
            "did you mean 'branch'?",
        ),
        ({"action": ACTION | {"value": {"a": ["{{ $x }}"]}}}, "action.value.a[0]", "no $x"),
        ({"action": ACTION | {"value": {"{{ oops": 1}}}, "action.value.{{ oops", "}} is missing"),
        ({"action": ACTION | {"untill": UNTIL}}, "action.untill", "did you mean 'until'?"),
        ({"action": ACTION | {"until": {"action": ACTION}}}, "action.until.when", "is required"),
        (
            {"action": ACTION | {"until": UNTIL | {"action": ACTION | {"until": UNTIL}}}},
            "action.until.action.until",
            "unknown key",
        ),
        ({"steps": []}, "steps", "from 1 to 100"),
        ({"steps": [ACTION | {"name": "a"}] * 2}, "steps[1].name", "an earlier step"),
    ],
)
def test_a_fault_gives_one_error_that_names_its_field(keys, field, words):
    [problem] = refusal(compiled, keys)
    assert (problem.job, problem.field) == ("job", field)
    assert words in problem.message


def test_all_faults_come_at_once():
    keys = {"timeout": 5, "schedule": [{"kind": "daily"}, "61 * * * *"], "action": {"kind": "http"}}
    fields = {problem.field for problem in refusal(compiled, keys)}
    assert fields == {"timeout", "schedule[0].time", "schedule[1]", "action.url"}


@pytest.mark.parametrize("name", ["", "-a", "a b", "a/b", "a#b", "ä", "a\n", "x" * 101])
def test_bad_names(name):
    assert "is not a job name" in refusal(compiled, {}, name=name)[0].message


def test_what_only_aws_refuses():
    assert spec_of({"timeout": "14m"}, backend="aws").timeout == 14 * MINUTE
    for keys, words in [
        ({"timeout": "841s"}, "until"),
        ({"timeout": "none"}, "a worker without lambda's time limit"),
        ({"timeout": "None"}, "at most 14m"),
        ({"trigger": FOLDER | {"path": "in"}}, "s3"),
    ]:
        spec_of(keys, backend="local")
        assert words in refusal(compiled, keys, backend="aws")[0].message.lower()


@pytest.mark.parametrize(
    ("keys", "field", "words"),
    [
        ({"schedule": {"kind": "once", "at": "2020-01-01"}}, "schedule.at", "never fire"),
        ({"schedule": "0 9 * * *\n0 17 * * *"}, "schedule", "0 17 * * *"),
        ({"schedule": DAILY, "endAt": "2020-01-01"}, "endAt", "in the past"),
        (
            {"steps": [ACTION | {"name": "fetch"}, ACTION | {"value": "{{ $steps.fecth }}"}]},
            "steps[1].value",
            "did you mean 'fetch'?",
        ),
        ({"overlap": "allow", "concurrency": 2}, "concurrency", "no effect"),
        ({"notify": "ops@example.com"}, "notify", "settings.mail"),
    ],
)
def test_warnings(keys, field, words):
    [warning] = compiled(keys)[1]
    assert (warning.job, warning.field) == ("job", field)
    assert words in warning.message


def test_reboot_is_warned_of_on_aws_and_cannot_go_with_a_trigger():
    assert compiled({"schedule": "@reboot"})[1] == []
    [warning] = compiled({"schedule": "@reboot"}, backend="aws")[1]
    assert "never fires on AWS" in warning.message
    assert refusal(compiled, {"schedule": "@reboot", "trigger": WEBHOOK})[0].field == "schedule"


@pytest.mark.parametrize("depth", [limits.NESTING, 100_000])
def test_a_deep_definition_is_refused(depth):
    value = []
    for _ in range(depth):
        value = [value]
    assert "nested" in refusal(compiled, {"action": ACTION | {"value": value}})[0].message


def test_a_large_definition_is_refused():
    spec_of({"description": "x" * (limits.DEFINITION_BYTES - 100)})
    [problem] = refusal(compiled, {"description": "x" * limits.DEFINITION_BYTES})
    assert "larger than 128 KB" in problem.message


def test_a_digest_follows_the_content_and_not_the_order_of_keys():
    first, reordered, changed = (
        origin_of(definition, "jobs.yaml", "apply").digest
        for definition in ({"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": 1, "b": 3})
    )
    assert first == reordered != changed


JUNK = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.text(max_size=6)
    | st.sampled_from(["1m", "9:00", "a", "$input", "{{ $input }}", "2027-05-01", "http://a.fi"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=3,
)


def of_some_kind(keys_by_kind):
    return st.one_of(
        st.fixed_dictionaries({"kind": st.just(kind)}, optional=dict.fromkeys(keys, JUNK))
        for kind, keys in keys_by_kind.items()
    )


def fields_by_kind(registry, *shared):
    return {k: [*registry.kind(k).fields.__annotations__, *shared] for k in registry.KINDS}


@settings(max_examples=400)
@given(
    st.dictionaries(st.sampled_from(keys_of(Job)), JUNK, max_size=2),
    of_some_kind({kind: keys_of(model) for kind, model in points.KINDS.items()}),
    of_some_kind(fields_by_kind(actions, "name", "until")),
    of_some_kind(fields_by_kind(triggers, "when", "every")),
)
def test_any_json_is_either_refused_or_gives_a_spec_that_can_be_stored(
    keys, point, action, trigger
):
    for part in (keys, {"schedule": point}, {"action": action}, {"trigger": trigger}):
        definition = {"action": ACTION} | part
        try:
            draft, _ = compile_job(
                "a", definition, settings={}, folder=None, backend="aws", now=NOW
            )
        except InvalidJobs as error:
            assert error.problems
        else:
            assert msgspec.json.decode(msgspec.json.encode(draft.spec), type=Spec) == draft.spec
