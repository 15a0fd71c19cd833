"""Jobs that follow jobs: `on`, branches, fan-outs and joins."""

import pytest

from tockwork.limits import MB


@pytest.mark.parametrize(
    ("answer", "followers"), [(200, ["always", "on-success"]), (500, ["always", "on-failure"])]
)
def test_on_chooses_the_children(backend, answer, followers):
    backend.apply(
        """
        load: { action: *held }
        on-success: { schedule: { kind: afterParent, parent: load } }
        on-failure: { schedule: { kind: afterParent, parent: load, on: failed } }
        always: { schedule: { kind: afterParent, parent: load, on: completed } }
        """
    )
    load = backend.run("load")
    assert len(backend.runs()) == 1
    backend.release(answer)
    assert (
        sorted(run["job"] for run in backend.runs() if run["parentRun"] == load["id"]) == followers
    )


def test_on_failed_covers_an_interruption(backend):
    backend.apply(
        """
        load: { action: *held }
        on-failure: { schedule: { kind: afterParent, parent: load, on: failed } }
        """
    )
    backend.run("load")
    backend.outage("1h")
    backend.wait("1m")
    assert backend.only_run("on-failure")["status"] == "succeeded"


@pytest.mark.parametrize(("errors", "branch"), [(500, "page"), (5, "ticket"), (0, "ignore")])
def test_a_switch_passes_its_data_on_to_the_first_branch_that_matches(backend, errors, branch):
    backend.apply(
        """
        triage:
          action:
            kind: switch
            cases:
              - { when: $input.errors > 100, branch: page }
              - { when: '{{ $input.errors > 0 }}', branch: ticket }
            default: ignore
        page: { schedule: { kind: afterParent, parent: triage, branch: page } }
        ticket: { schedule: { kind: afterParent, parent: triage, branch: ticket } }
        ignore: { schedule: { kind: afterParent, parent: triage, branch: ignore } }
        any: { schedule: { kind: afterParent, parent: triage } }
        """
    )
    run = backend.run("triage", {"errors": errors})
    assert (run["branch"], run["output"]) == (branch, {"errors": errors})
    assert {run["job"] for run in backend.runs()} == {"triage", branch, "any"}


FAN_OUT = """
    list: { action: { kind: value, value: { items: '{{ $input }}' } } }
    each:
      schedule: { kind: afterParent, parent: list, forEach: $parent.items }
      action: { kind: value, value: '{{ 12 // $item }}' }
    """


def test_for_each_gives_one_run_per_item_and_each_has_its_own_children(backend):
    backend.apply(
        FAN_OUT
        + """
    after:
      schedule: { kind: afterParent, parent: each }
      action: { kind: value, value: '{{ $parent }}' }
    """
    )
    backend.run("list", [])
    assert backend.runs("each") == []
    backend.run("list", [1, 2, 2])
    assert sorted(backend.outputs("each")) == sorted(backend.outputs("after")) == [6, 6, 12]


def test_only_the_item_that_failed_is_retried(backend):
    backend.apply(FAN_OUT + "  retry: 1")
    backend.run("list", [1, 0])
    backend.wait("1m")
    runs = [
        (backend.client.data(run["id"], "item"), run["attempt"]) for run in backend.runs("each")
    ]
    assert sorted(runs) == [(0, 1), (0, 2), (1, 1)]


def test_for_each_behind_a_queue_keeps_the_order_of_the_list(backend):
    backend.apply(FAN_OUT + "  concurrency: 1")
    backend.run("list", [4, 1, 3, 2])
    started = [backend.client.get_run(run_id)["output"] for run_id in backend.executed[1:]]
    assert started == [3, 12, 4, 6]


def test_for_each_over_something_else_than_a_list_fails_one_run(backend):
    backend.apply(FAN_OUT + "  retry: 1")
    assert backend.run("list", "abc")["status"] == "succeeded"
    backend.wait("5m")
    run = backend.only_run("each")
    assert run["status"] == "failed" and "list" in run["error"]


def test_for_each_and_branch_work_together(backend):
    backend.apply(
        """
        triage: { action: { kind: switch, cases: [{ when: $input | length > 1, branch: many }] } }
        each:
          schedule: { kind: afterParent, parent: triage, branch: many, forEach: $parent }
          action: { kind: value, value: '{{ $item }}' }
        """
    )
    assert backend.run("triage", ["a"])["branch"] is None
    backend.run("triage", ["b", "c"])
    assert sorted(backend.outputs("each")) == ["b", "c"]


JOIN = """
    orders: { retry: 1, action: { kind: value, value: '{{ $input.n }}' } }
    refunds: { action: { kind: value, value: '{{ $input.n }}' } }
    balance:
      schedule: { kind: afterAll, parents: [orders, refunds], match: latest }
      action: { kind: value, value: '{{ $parents.orders - $parents.refunds }}' }
    """


def test_match_latest_fires_once_each_parent_has_succeeded_since_it_last_fired(backend):
    backend.apply(JOIN)
    steps = [("orders", 10), ("orders", 20), ("refunds", 1), ("refunds", 2), ("orders", 30)]
    for job, number in steps:
        backend.run(job, {"n": number})
        backend.wait("1s")
    assert backend.outputs("balance") == [19, 28]


def test_match_latest_wants_successes_and_none_older_than_a_day(backend):
    backend.apply(JOIN)
    backend.run("orders", {"n": 10})
    assert backend.run("refunds")["status"] == "failed"
    backend.wait("25h")
    backend.run("refunds", {"n": 1})
    assert backend.runs("balance") == []
    backend.wait("23h")
    backend.run("orders", {"n": 20})
    assert backend.outputs("balance") == [19]


def test_a_join_waits_for_a_retry_survives_a_restart_and_hands_over_large_outputs(backend):
    backend.apply(
        """
        start: { action: { kind: value, value: '{{ $input }}' } }
        quick:
          schedule: { kind: afterParent, parent: start }
          action: { kind: value, value: '{{ $parent }}' }
        flaky:
          schedule: { kind: afterParent, parent: start }
          retry: 1
          action: { kind: value, value: '{{ $parent if $run.attempt == 2 else $input.absent }}' }
        join:
          schedule: { kind: afterAll, parents: [quick, flaky], within: 5m }
          action: { kind: value, value: '{{ ($parents.quick ~ $parents.flaky) | length }}' }
        """
    )
    backend.run("start", "x" * MB)
    backend.outage()
    backend.wait("5m")
    assert (backend.history("join"), backend.outputs("join")) == (["08:01 succeeded"], [2 * MB])


def test_parents_that_finish_together_fire_their_join_once(backend):
    backend.delivers_twice = True
    parents = {name: {"schedule": "5 8 * * *"} for name in "abc"}
    backend.apply(
        parents
        | {"join": {"schedule": {"kind": "afterAll", "parents": list(parents), "match": "day"}}}
    )
    backend.wait("10m")
    assert backend.history("join") == ["08:05 succeeded"]


def test_a_chain_is_longer_than_lambdas_sixteen_hops(backend):
    chain = {
        f"hop-{number}": {
            "schedule": {"kind": "afterParent", "parent": f"hop-{number - 1}"} if number else [],
            "action": {"kind": "value", "value": "{{ $parent | default(0, true) + 1 }}"},
        }
        for number in range(18)
    }
    backend.apply(chain)
    backend.run("hop-0")
    assert backend.outputs("hop-17") == [18]


def test_a_join_keeps_its_arrivals_through_an_edit_but_not_through_a_deletion(backend):
    join = "join: {schedule: {kind: afterAll, parents: [b, a], match: latest}}"
    backend.apply(
        "{a: {}, b: {}, join: {schedule: {kind: afterAll, parents: [a, b], match: latest}}}"
    )
    backend.run("a")
    backend.apply(join)
    backend.wait("1m")
    backend.run("b")
    assert backend.history("join") == ["08:01 succeeded"]
    backend.run("a")
    backend.wait("1m")
    backend.client.delete("join")
    backend.apply(join)
    backend.run("b")
    assert backend.history("join") == []
