import json

import pytest

from tests.jobs.building import ACTION, errors, project
from tockwork import limits
from tockwork.errors import Problem
from tockwork.jobs.loader import read
from tockwork.jobs.schema import schema_text

VALUE = "action: {kind: value, value: 1}"


def one_job(name):
    return f"jobs:\n  {name}:\n    {VALUE}\n"


def test_every_error_comes_at_once_with_its_file_line_job_and_field(write):
    write("""
        timezon: UTC
        settings:
          heartbeat: nowhere
        jobs:
          fetch:
            schedule:
              - kind: daily
                time: 25:00
            retyr: 2
            action: {kind: value, value: 1}
          report:
            schedule:
              - {kind: afterParent, parent: fetch}
              - kind: afterParent
                parent: fecth
            timeout: 1m
            timeout: 2m
            steps:
              - {kind: value, value: 1}
              - kind: http
          fetch: {}
    """)
    write(one_job("report"), "more.yaml")
    assert errors(".") == [
        "jobs.yaml:1: timezon: unknown key; did you mean 'timezone'?",
        "jobs.yaml:3: settings.heartbeat: 'nowhere' is not an http(s) URL",
        "jobs.yaml:8: fetch: schedule[0].time: '25:00' is not a time of day such as 09:00, "
        "17:30:15 or 9am",
        "jobs.yaml:9: fetch: retyr: unknown key; did you mean 'retry'?",
        "jobs.yaml:15: report: schedule: unknown parent 'fecth'; did you mean 'fetch'?",
        "jobs.yaml:17: report: timeout: duplicate key; it is also on line 16",
        "jobs.yaml:20: report: steps[1].url: is required",
        "jobs.yaml:21: fetch: duplicate job; it is also on line 5",
        "more.yaml:2: report: duplicate job; it is also at jobs.yaml:11",
    ]


def test_unquoted_times_and_the_key_on_mean_what_they_say(write):
    write(f"""
        jobs:
          a:
            schedule: {{kind: daily, time: 15:00}}
            except: {{holidays: NO}}
            {VALUE}
          b:
            schedule: {{kind: afterParent, parent: a, on: failed}}
            {VALUE}
    """)
    specs = project("jobs.yaml").specs
    assert specs["a"].timetable.points[0].cron == "0 15 * * *"
    assert specs["a"].timetable.holidays == ("NO",)
    assert specs["b"].edges[0].on == "failed"


CLEAN = one_job("a") + "    description: Yö 🌙\n    schedule: |\n      TZ=UTC\n      0 9 * * *\n"
AS_JSON = {
    "jobs": {"a": {"description": "Yö 🌙", "schedule": "TZ=UTC\n0 9 * * *\n", "action": ACTION}}
}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("bom.yaml", CLEAN.encode("utf-8-sig")),
        ("crlf.yml", CLEAN.replace("\n", "\r\n").encode()),
        ("UPPER.YAML", ("# A title\n\n---\n" + CLEAN).encode()),
        ("tabs.json", json.dumps(AS_JSON, indent="\t").encode("utf-8-sig")),
        ("compact.json", json.dumps(AS_JSON, separators=(",", ":")).encode()),
    ],
)
def test_files_as_people_save_them(write, name, content):
    write(content, name)
    assert project(".").definitions == AS_JSON["jobs"]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named(write, encoding):
    write(CLEAN.encode(encoding, "replace"))
    assert "save it as UTF-8" in errors(".")[0]


def test_a_folder_gives_its_job_files_and_nothing_else(write, tmp_path):
    write("vars:\n  apiVersion: 2\n" + one_job("top"))
    write(one_job("nested"), "reports/daily.yml")
    write("settings: {timezone: Asia/Tokyo}", "settings.yaml")
    for folder in (".github", "node_modules/x", "env", "state", "old-state"):
        write(one_job("unwanted"), f"{folder}/jobs.yaml")
    write("", "env/pyvenv.cfg")
    write("", "old-state/tockwork.db")
    write("AWSTemplateFormatVersion: x\nResources: {action: !Ref a, kind: aws}", "template.yaml")
    write("services:\n  web: {image: x}", "compose.yaml")
    write("jobs:\n  - job: build\n    steps: [{script: make}]", "azure-pipelines.yml")
    write('{"jobs": [{"title": "baker"}]}', "data/vacancies.json")
    write('{"theme": "dark", "settings": {}}', "data/editor.json")
    write('{"jobs": {"17": {"salary": 1, "city": "Oslo"}}}', "data/by-id.json")
    write("[1, 2", "data/broken.json")
    write("", "data/empty.yaml")
    write(schema_text(), "job-file.schema.json")

    loaded = project(tmp_path, "jobs.yaml", ignore=["state"])

    assert {name: spec.folder for name, spec in loaded.specs.items()} == {
        "top": str(tmp_path),
        "nested": str(tmp_path / "reports"),
    }
    assert loaded.specs["top"].timetable.zone == "Asia/Tokyo"
    assert loaded.drafts[0].origin.file == str(tmp_path / "jobs.yaml")


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("b.yaml", one_job("b").replace("jobs", "Jobs"), "did you mean 'jobs'?"),
        ("b.yaml", "job:\n  b: {schedule: '@daily'}", "did you mean 'jobs'?"),
        ("b.yaml", f"b:\n  {VALUE}", "jobs go under the key 'jobs'"),
        ("b.yaml", f"jobs:\n  - name: b\n    {VALUE}", "not a list"),
        ("b.yaml", "jobs:\n  b:\n    schedule: */5 * * * *", "in quotes"),
        ("b.yaml", "settings:\n  heartbeat: {{ x }}", "in quotes"),
        ("b.yaml", "setings:\n  timezone: UTC", "did you mean 'settings'?"),
        ("b.yaml", "timzone: UTC\nsettings:\n  timezone: UTC", "did you mean 'timezone'?"),
        ("b.json", '{"jobs": {"b": ', "cannot be read"),
        ("b.ymal", one_job("b"), "its name does not end in .yaml"),
        ("b.yaml.txt", one_job("b"), "its name does not end in .yaml"),
    ],
)
def test_a_mistyped_job_file_is_never_passed_over(write, name, text, words):
    write(one_job("a"))
    write(text, name)
    [error] = errors(".")
    assert error.startswith(name)
    assert words in error


def test_nothing_to_load_is_an_error_so_that_nothing_is_pruned_by_mistake(write):
    write("# to do", "empty/jobs.yaml")
    assert errors("missing.yaml") == ["missing.yaml: cannot be read: No such file or directory"]
    assert "has no job files" in errors("empty")[0]
    assert "is empty" in errors("empty/jobs.yaml")[0]
    assert project(write("jobs: {}")).drafts == []


def test_a_file_past_the_limit_is_not_parsed(write, tmp_path):
    with (tmp_path / write("jobs:\n")).open("ab") as file:
        file.truncate(limits.JOB_FILE_BYTES + 1)
    assert "larger than 64 MB" in errors(".")[0]


def test_jobs_in_an_unreadable_file_are_not_called_unknown(write):
    write(f"jobs:\n  a: {{onFailure: b, {VALUE}}}")
    write("jobs:\n  b: {", "b.yaml")
    assert [error.partition(":")[0] for error in errors(".")] == ["b.yaml"]


def test_parents_may_live_on_the_server_whose_problems_are_placed_too(write):
    write(f"jobs:\n  a:\n    {VALUE}\n    schedule:\n      kind: afterParent\n      parent: far")
    [error] = errors("jobs.yaml")
    loaded = project("jobs.yaml", check_graph=False)
    placed = loaded.place(Problem("unknown parent 'far'", "a", "schedule"))
    assert str(placed) == error == "jobs.yaml:6: a: schedule: unknown parent 'far'"
    assert loaded.place(Problem("no", "other", "schedule")).file is None


def test_warnings_are_placed(write):
    write(f"jobs:\n  a:\n    {VALUE}\n    schedule: {{kind: once, at: 2020-01-01}}")
    assert [(one.file, one.line) for one in project(".").warnings] == [("jobs.yaml", 4)]


def test_defaults_apply_to_their_own_file_where_they_can(write):
    write(f"""
        timezone: Europe/Oslo
        defaults:
          schedule: '@daily'
          retry: {{count: 2, delays: [1s]}}
          {VALUE}
        jobs:
          plain:
          own: {{retry: {{count: 1}}, timezone: UTC, schedule: null}}
          hook: {{trigger: {{kind: webhook}}, steps: [{{kind: value, value: 2}}]}}
    """)
    write(one_job("elsewhere"), "other.yaml")
    retry = {"count": 2, "delays": ["1s"]}
    assert project(".").definitions == {
        "plain": {
            "schedule": "@daily",
            "retry": retry,
            "action": ACTION,
            "timezone": "Europe/Oslo",
        },
        "own": {"retry": {"count": 1}, "timezone": "UTC", "action": ACTION},
        "hook": {
            "trigger": {"kind": "webhook"},
            "steps": [{"kind": "value", "value": 2}],
            "retry": retry,
            "timezone": "Europe/Oslo",
        },
        "elsewhere": {"action": ACTION},
    }


def test_defaults_in_a_file_of_their_own_get_a_warning(write):
    write(one_job("a"))
    write("defaults: {retry: 3}", "defaults.yaml")
    [warning] = project(".").warnings
    assert str(warning).startswith("defaults.yaml:1: defaults: applies only to the jobs in its own")


def test_a_shared_fault_is_told_once_where_it_is_written(write):
    write(f"""
        timezone: Europe/Olso
        x-common: &common
          timeout: 5
        defaults:
          retyr: 1
          {VALUE}
          overlap: never
        jobs:
          a: *common
          b: {{<<: *common}}
    """)
    found = errors("jobs.yaml")
    assert [error.split(":")[1] for error in found] == ["1", "3", "5", "7"]
    assert [error.endswith("(in 2 jobs)") for error in found] == [True, True, False, True]


def test_a_default_handler_is_left_off_where_it_would_close_a_cycle(write):
    write(f"""
        defaults: {{onFailure: page, {VALUE}}}
        jobs:
          work:
          page: {{}}
          after-page: {{schedule: {{kind: afterParent, parent: page}}, onFailure: last-resort}}
          last-resort:
    """)
    handlers = {name: spec.on_failure for name, spec in project(".").specs.items()}
    assert handlers == {
        "work": "page",
        "page": None,
        "after-page": "last-resort",
        "last-resort": None,
    }


def test_two_files_may_use_each_others_handlers(write):
    write("defaults: {onFailure: b}\n" + one_job("a"), "a.yaml")
    write("defaults: {onFailure: a}\n" + one_job("b"), "b.yaml")
    assert [spec.on_failure for spec in project(".").specs.values()] == ["b", None]


def test_a_cycle_that_is_written_out_is_still_refused(write):
    write(f"defaults: {{onFailure: a}}\njobs:\n  a: {{onFailure: a, {VALUE}}}")
    assert errors(".") == ["jobs.yaml:3: a: onFailure: jobs fire each other in a cycle: a -> a"]


def test_read_gives_plain_definitions_without_compiling_them(write):
    assert read([write("jobs:\n  a: {anything: 1}")]).definitions == {"a": {"anything": 1}}
