"""Pipelines on the deployed stack, where the real stream and queue carry each hand-over."""

from testbed.loopback import reply, serving
from tockwork import Client
from tockwork.limits import MB
from tockwork.schedule.instants import SECOND, from_iso


def test_a_retry_a_branch_and_a_join_hand_a_megabyte_along(stack):
    stack.apply(
        """
        flaky:
          retry: { count: 1, delays: [2s] }
          action: { kind: value, value: '{{ $input if $run.attempt == 2 else $input.absent }}' }
        triage:
          schedule: { kind: afterParent, parent: flaky }
          action:
            kind: switch
            cases: [{ when: $parent | length > 1000, branch: long }]
            default: short
        if-short:
          schedule: { kind: afterParent, parent: triage, branch: short }
          action: { kind: value, value: wrong }
        if-long:
          schedule: { kind: afterParent, parent: triage, branch: long }
          action: { kind: python, call: 'tasks:echo', with: { value: '{{ $parent }}' } }
        measure:
          schedule: { kind: afterParent, parent: triage }
          action: { kind: value, value: '{{ $parent | length }}' }
        join:
          schedule: { kind: afterAll, parents: [if-long, measure] }
          action: { kind: value, value: '{{ $parents.measure }} {{ $parents.if-long }}' }
        """
    )
    client, given = Client(stack=stack.name), "0123456789abcdeé" * (MB // 16)
    client.run("flaky", given)

    (join,) = stack.wait_for_runs("join")
    intact = client.get_run(join["id"])["output"] == f"{MB} {given}"
    assert intact, join
    failed, retried = stack.wait_for_runs("flaky", 2)
    assert (failed["status"], retried["status"], retried["attempt"]) == ("failed", "succeeded", 2)
    assert from_iso(retried["startedAt"]) >= from_iso(failed["finishedAt"]) + 2 * SECOND
    (triage,) = stack.wait_for_runs("triage")
    assert (triage["parentRun"], triage["branch"]) == (retried["id"], "long")
    assert list(client.runs("if-short")) == []


def test_items_of_a_fan_out_pass_a_queue_one_at_a_time(stack):
    stack.apply(
        """
        shops: { action: { kind: value, value: [a, b, c, d, e] } }
        per-shop:
          schedule: { kind: afterParent, parent: shops, forEach: $parent }
          concurrency: 1
          action: { kind: value, value: '{{ $item }}' }
        """
    )
    stack.cli("run", "shops")
    runs = stack.wait_for_runs("per-shop", 5)
    assert [run["output"] for run in runs] == list("abcde")
    times = [run[moment] for run in runs for moment in ("startedAt", "finishedAt")]
    assert times == sorted(times)


def test_until_polls_across_invocations_and_then_the_child_follows(stack):
    states = iter(["running", "running", "done"])
    with serving() as service:
        service.routes["/exports"] = reply({"id": "e1"})
        service.routes["/exports/e1"] = lambda call: reply({"state": next(states)})(call)
        stack.apply(
            """
            export:
              action:
                kind: http
                method: POST
                url: API/exports
                until:
                  action: { kind: http, url: 'API/exports/{{ $started.body.id }}' }
                  when: $result.body.state == 'done'
                  every: 1s
            announce:
              schedule: { kind: afterParent, parent: export }
              action: { kind: value, value: '{{ $parent.body.state }}' }
            """.replace("API", service.url)
        )
        stack.cli("run", "export")
        assert [run["output"] for run in stack.wait_for_runs("announce")] == ["done"]
    assert [call.path for call in service.requests] == ["/exports", *["/exports/e1"] * 3]
