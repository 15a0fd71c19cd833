"""A join combines only runs that belong together: by ancestry, by key, or as a list of items."""

import json

import pytest

from tockwork.errors import InvalidJobs
from tockwork.jobs.project import load_project
from tockwork.limits import MB

DIAMOND = """
    start:
      schedule: { kind: daily, time: 9:00 }
      action: { kind: value, value: '{{ $run.scheduledFor | date }}' }
    fast:
      schedule: { kind: afterParent, parent: start }
      steps:
        - { kind: http, url: '{{ $vars.api }}/fast' }
        - { kind: value, value: '{{ $parent }}' }
    slow:
      schedule: { kind: afterParent, parent: start }
      action: { kind: wait, for: 1h }
    join:
      schedule: { kind: afterAll, parents: [fast, slow] }
      action: { kind: value, value: ['{{ $parents.fast }}', '{{ $parents.slow }}'] }
    """
SUM = """
    list: { action: { kind: value, value: '{{ $input }}' } }
    each:
      schedule: { kind: afterParent, parent: list, forEach: $parent }
      steps:
        - { kind: wait, for: '{{ $item }}m' }
        - { kind: value, value: '{{ 12 // $item if $item != 5 else null }}' }
    gather:
      schedule: { kind: afterAll, parents: each, on: ON }
      action: { kind: value, value: '{{ $parents.each }}' }
    """
ORDERS = """
    order: { action: { kind: value, value: '{{ $input }}' } }
    approval: { action: { kind: value, value: '{{ $input }}' } }
    ship:
      schedule: { kind: afterAll, parents: [order, approval], match: $parent.id }
      action: { kind: value, value: '{{ $parents.order.what }} {{ $parents.approval.by }}' }
    """


def results(backend, job):
    return [run["output"] for run in backend.runs(job, status="succeeded")]


def statuses(backend, job=None):
    return [one["status"] for one in backend.client.pipelines(job)][::-1]


def test_one_failure_in_a_diamond_does_not_shift_the_cycles_after_it(backend, service):
    service.answer("/fast", 200, 500, 200)
    backend.apply(DIAMOND)
    backend.wait("4d")
    assert results(backend, "join") == [[f"2027-03-0{day}"] * 2 for day in (1, 3, 4)]
    (skipped,) = backend.runs("join", status="skipped")
    (failed,) = backend.runs("fast", status="failed")
    assert (skipped["reason"], skipped["error"]) == ("upstream", f"{failed['id']} failed")
    assert statuses(backend) == ["succeeded", "failed", "succeeded", "succeeded"]
    roots = [run["id"] for run in backend.runs("start")]
    assert [run["root"] for run in backend.runs("join")] == roots


def test_cycles_that_overlap_and_end_out_of_order_are_joined_apart(backend):
    backend.delivers_twice = True
    backend.apply(
        """
        start: { action: { kind: value, value: '{{ $input }}' } }
        slow:
          schedule: { kind: afterParent, parent: start }
          action: { kind: wait, for: '{{ $parent }}' }
        join:
          schedule: { kind: afterAll, parents: [start, slow] }
          action: { kind: value, value: '{{ $parents.start }} {{ $parents.slow }}' }
        """
    )
    for length in ("3d", "1m", "26h"):
        backend.run("start", length)
    backend.wait("4d")
    assert backend.outputs("join") == ["1m 1m", "26h 26h", "3d 3d"]


def test_a_join_by_ancestry_has_a_window_only_if_it_is_written(backend):
    backend.apply(DIAMOND.replace("[fast, slow]", "[fast, slow], within: 10m"))
    backend.wait("3h")
    assert backend.only_run("join")["error"] == "its parents' runs ended more than 10m apart"
    assert statuses(backend) == ["incomplete"]


def test_a_gather_waits_for_every_item_and_keeps_their_order_and_nulls(backend):
    backend.apply(SUM.replace("ON", "succeeded"))
    backend.run("list", [6, 1, 5, 3])
    backend.wait("5m")
    assert backend.runs("gather") == []
    assert statuses(backend) == ["running"]
    backend.wait("1m")
    assert backend.outputs("gather") == [[2, 12, None, 4]]
    assert statuses(backend) == ["succeeded"]


def test_an_empty_list_is_gathered_too(backend):
    backend.apply(SUM.replace("ON", "succeeded"))
    backend.run("list", [])
    assert backend.outputs("gather") == [[]]


def test_one_failed_item_stops_a_gather_unless_it_is_on_completed(backend):
    backend.apply(
        SUM.replace("ON", "succeeded")
        + """
    anyway:
      schedule: { kind: afterAll, parents: each, on: completed }
      action: { kind: value, value: ['{{ $parents.each }}', '{{ $failures }}'] }
    """
    )
    backend.run("list", [2, 0, 1])
    backend.wait("2m")
    assert backend.history("gather") == ["08:00 skipped upstream"]
    ((outputs, (failure,)),) = backend.outputs("anyway")
    (failed,) = backend.runs("each", status="failed")
    assert outputs == [6, None, 12]
    assert (failure["job"], failure["run"]) == ("each", failed["id"])
    assert statuses(backend) == ["failed"]


def test_a_diamond_below_a_fan_out_joins_each_item_and_nested_lists_stay_nested(backend):
    backend.apply(
        """
        list: { action: { kind: value, value: '{{ $input }}' } }
        row:
          schedule: { kind: afterParent, parent: list, forEach: $parent }
          action: { kind: value, value: '{{ $item }}' }
        cell:
          schedule: { kind: afterParent, parent: row, forEach: $parent }
          action: { kind: value, value: '{{ $item * 10 }}' }
        width:
          schedule: { kind: afterParent, parent: row }
          action: { kind: value, value: '{{ $parent | length }}' }
        line:
          schedule: { kind: afterAll, parents: [cell, width] }
          action: { kind: value, value: '{{ $parents.width }}:{{ $parents.cell | sum }}' }
        lines:
          schedule: { kind: afterAll, parents: line }
          action: { kind: value, value: '{{ $parents.line }}' }
        table:
          schedule: { kind: afterAll, parents: [list, cell] }
          action: { kind: value, value: '{{ $parents.cell }}' }
        """
    )
    backend.run("list", [[1, 2], [], [4]])
    assert backend.outputs("lines") == [["2:30", "0:0", "1:40"]]
    assert backend.outputs("table") == [[[10, 20], [], [40]]]


def test_a_branch_not_chosen_is_no_success_and_no_fault(backend):
    backend.apply(
        """
        pick: { action: { kind: switch, cases: [{ when: $input, branch: left }], default: right } }
        left: { schedule: { kind: afterParent, parent: pick, branch: left } }
        right: { schedule: { kind: afterParent, parent: pick, branch: right } }
        both: { schedule: { kind: afterAll, parents: [left, right] } }
        either:
          schedule: { kind: afterAll, parents: [left, right], on: completed }
          action: { kind: value, value: ['{{ $parents }}', '{{ $failures }}'] }
        """
    )
    backend.run("pick", True)
    assert backend.history("both") == ["08:00 skipped upstream"]
    assert backend.outputs("either") == [[{"left": "done", "right": None}, []]]
    assert statuses(backend) == ["succeeded"]


def test_a_list_past_the_limit_fails_only_the_join_that_reads_it(backend):
    backend.apply(
        """
        list: { action: { kind: value, value: '{{ $input }}' } }
        each:
          schedule: { kind: afterParent, parent: list, forEach: '[1, 2, 3]' }
          action: { kind: value, value: '{{ $parent }}' }
        reads:
          schedule: { kind: afterAll, parents: each }
          action: { kind: value, value: '{{ $parents.each | length }}' }
        ignores: { schedule: { kind: afterAll, parents: each } }
        """
    )
    backend.run("list", "x" * 2 * MB)
    assert backend.outputs("ignores") == ["done"]
    assert "the list of each's outputs is larger than 4 MB" in backend.only_run("reads")["error"]


def test_match_pairs_each_order_with_its_own_approval_once(backend):
    backend.apply(ORDERS)
    first = backend.run("order", {"id": "A", "what": "apples"})
    backend.run("order", {"id": "B", "what": "beans"})
    assert statuses(backend) == ["succeeded"] * 2
    for key, by in [("A", "first"), ("B", "second"), ("A", "third")]:
        backend.wait("1m")
        backend.run("approval", {"id": key, "by": by})
    assert results(backend, "ship") == ["apples first", "beans second"]
    assert backend.history("ship")[-1] == "08:03 skipped duplicate"
    assert statuses(backend) == ["succeeded"] * 5
    assert backend.client.pipeline(first["id"])["counts"]["ship"] == {"succeeded": 1}


@pytest.mark.parametrize("command", ["rerun", "rerun_failed"])
def test_a_key_is_given_up_and_a_rerun_still_completes_it(backend, command):
    backend.apply(ORDERS)
    backend.run("order", {"id": 7.0, "what": "apples"})
    backend.wait("25h")
    assert "no run of approval came in time" in backend.only_run("ship")["error"]
    assert statuses(backend) == ["incomplete"]
    late = backend.run("approval", {"id": "7", "by": "late"})
    assert results(backend, "ship") == []
    getattr(backend.client, command)(late["id"])
    backend.wait()
    assert results(backend, "ship") == ["apples late"]
    assert statuses(backend) == ["succeeded"] * 2


def test_a_key_does_not_take_an_output_that_a_rerun_has_replaced(backend):
    backend.apply(ORDERS)
    order = backend.run("order", {"id": "A", "what": "apples"})
    backend.apply("order: {action: *failing}")
    backend.client.rerun(order["id"])
    backend.run("approval", {"id": "A", "by": "first"})
    assert backend.runs("ship") == []


def test_keys_outlive_an_edit_of_the_parents(backend):
    backend.apply(ORDERS.replace("approval]", "approval, check]") + "check: {}")
    backend.run("order", {"id": "A", "what": "apples"})
    backend.run("order", {"id": "B", "what": "beans"})
    backend.run("approval", {"id": "B", "by": "before"})
    backend.apply(ORDERS)
    backend.run("approval", {"id": "A", "by": "after"})
    backend.wait("25h")
    assert sorted(backend.outputs("ship")) == ["apples after", "beans before"]


@pytest.mark.parametrize(
    ("parents", "status", "joined"),
    [
        ("a, slow", "succeeded", [["a", "slow"]]),
        ("a, b, c, slow", "succeeded", [["a", "b", "c", "slow"]]),
        ("a, new, slow", "incomplete", []),
    ],
)
def test_a_join_follows_an_edit_of_its_parents_while_it_waits(backend, parents, status, joined):
    def join(parents):
        action = "{kind: value, value: '{{ $parents }}'}"
        return f"join: {{schedule: {{kind: afterAll, parents: [{parents}]}}, action: {action}}}\n"

    child = "{schedule: {kind: afterParent, parent: start}"
    slow = f"slow: {child}, action: {{kind: wait, for: 5m}}}}\n"
    arms = "".join(f"{name}: {child}}}\n" for name in "abc")
    backend.apply("start: {}\n" + arms + slow + join("a, b, slow"))
    backend.run("start")
    backend.wait("1m")
    backend.apply(f"new: {child}}}\n" + join(parents))
    backend.wait("5m")
    assert (statuses(backend), [*map(sorted, results(backend, "join"))]) == ([status], joined)


def test_a_function_gets_its_parents_as_a_dictionary(backend):
    backend.code("import json\ndef dump(ctx): return json.dumps(ctx.parents)")
    backend.apply(
        """
        start: {}
        dump:
          schedule: { kind: afterAll, parents: start }
          action: { kind: python, call: 'tasks:dump' }
        """
    )
    backend.run("start")
    assert backend.outputs("dump") == ['{"start": "done"}']


def test_a_bad_match_fails_the_join_with_its_cause_and_loses_nothing(backend):
    backend.apply(ORDERS.replace("$parent.id", "$parent.ID"))
    order = backend.run("order", {"id": "A", "what": "apples"})
    assert backend.only_run("ship")["error"].startswith("match: ")
    assert statuses(backend) == ["failed"]
    backend.apply(ORDERS)
    backend.run("approval", {"id": "A", "by": "first"})
    backend.client.rerun_failed(order["id"])
    backend.wait()
    assert results(backend, "ship") == ["apples first"]
    assert statuses(backend) == ["succeeded"] * 2


def test_a_calendar_match_goes_by_the_slot_in_the_joins_zone(backend):
    backend.apply(
        """
        early:
          schedule: { kind: daily, time: 22:30 }
          action: { kind: value, value: '{{ $run.scheduledFor | date }}' }
        late:
          schedule: { kind: daily, time: 6:00 }
          steps:
            - { kind: wait, for: 20h }
            - { kind: value, value: '{{ $run.scheduledFor | date }}' }
        join:
          timezone: Europe/Athens
          schedule: { kind: afterAll, parents: [early, late], match: day, within: 2d }
          action: { kind: value, value: '{{ $parents.early }} {{ $parents.late }}' }
        """
    )
    backend.wait("3d")
    assert backend.outputs("join") == ["2027-03-01 2027-03-02", "2027-03-02 2027-03-03"]
    assert backend.runs("join")[0]["root"] == backend.runs("late")[0]["id"]


def test_a_slow_match_and_a_slow_list_give_the_same_results(backend):
    backend.apply(ORDERS + SUM.replace("ON", "succeeded").replace("$parent }", "$parent.items }"))
    padding = {"padding": ["x" * 100] * 5000}
    backend.run("order", {"id": "A", "what": "apples"} | padding)
    backend.run("approval", {"id": "A", "by": "first"} | padding)
    backend.run("list", {"items": [2, 1]} | padding)
    backend.wait("2m")
    assert (backend.outputs("ship"), backend.outputs("gather")) == (["apples first"], [[6, 12]])


@pytest.mark.parametrize(
    ("jobs", "cause"),
    [
        ("a: {}, b: {}, j: {schedule: {kind: afterAll, parents: [a, b]}}", "start separately"),
        (
            "a: {}, b: {}, j: {schedule: {kind: afterAll, parents: [a, b], match: $input.id}}",
            "reads only",
        ),
        (
            "a: {schedule: '0 * * * *'}, b: {},"
            " j: {schedule: {kind: afterAll, parents: [a, b], match: day}}",
            "'a' has several slots in one day",
        ),
        (
            "a: {}, b: {schedule: {kind: afterParent, parent: a}},"
            " c: {schedule: [{kind: afterParent, parent: a}, {kind: afterParent, parent: b}]},"
            " j: {schedule: {kind: afterAll, parents: [a, c]}}",
            "'c' can run twice for one run of 'a'",
        ),
    ],
)
def test_a_join_that_could_pair_the_wrong_runs_is_refused(backend, jobs, cause):
    with pytest.raises(InvalidJobs, match=cause):
        backend.apply(f"{{{jobs}}}")


@pytest.mark.parametrize(
    ("written", "stored"), [("{{ $vars.period }}", "day"), ("$parent[$vars.key]", '$parent["id"]')]
)
def test_vars_fill_in_a_match(tmp_path, written, stored):
    join = {"schedule": {"kind": "afterAll", "parents": ["a", "b"], "match": written}}
    file = {
        "vars": {"period": "Day", "key": "id"},
        "defaults": {"action": {"kind": "value", "value": 1}},
        "jobs": {"a": {}, "b": {}, "join": join},
    }
    (tmp_path / "jobs.json").write_text(json.dumps(file))
    assert load_project([tmp_path], now=0).drafts[-1].spec.edges[0].match == stored
