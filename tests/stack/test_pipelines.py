"""Pipelines on the deployed stack, where the real stream and queue carry each hand-over."""

import json

from testbed.loopback import reply, serving
from testbed.waiting import eventually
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


APPROVED_LOAD = """
extract:
  schedule: { kind: daily, time: '02:00' }
  timezone: UTC
  endAt: 2024-04-01
  action:
    kind: value
    value: { day: '{{ $run.scheduledFor | date }}', shops: [north, south, west] }
load:
  schedule: { kind: afterParent, parent: extract, forEach: $parent.shops }
  action: { kind: value, value: '{{ $parent.day }} {{ $item }} PADDING' }
approve:
  schedule: { kind: afterParent, parent: extract }
  steps:
    - kind: http
      method: POST
      url: API/asks
      json: { day: '{{ $parent.day }}', url: '{{ $run.callbackUrl }}', run: '{{ $run.id }}' }
    - { kind: callback, timeout: 1h }
publish:
  schedule: { kind: afterAll, parents: [load, approve] }
  action: { kind: value, value: '{{ $parents }}' }
"""
PADDING = "x" * 5000
"""Makes each piece of data a blob, which the function that handles it must be allowed to reach."""


def test_a_backfilled_diamond_gathers_and_pairs_each_day_with_its_own_answer(stack):
    client, days = Client(stack=stack.name), ["2024-03-01", "2024-03-02", "2024-03-03"]
    with serving() as service:
        service.routes["/asks"] = reply({})
        stack.apply(APPROVED_LOAD.replace("API", service.url).replace("PADDING", PADDING))
        assert len(client.backfill("extract", days[0], days[-1], parallel=2)["slots"]) == 3

        def answer(day):
            def asked():
                asks = (json.loads(call.body) for call in service.requests)
                return next((ask for ask in asks if ask["day"] == day), None)

            ask = eventually(asked, 180, what=f"the request to approve {day}")
            eventually(lambda: client.get_run(ask["run"])["answerBy"], what="the wait")
            assert ask["url"].startswith(stack.outputs["ApiUrl"])
            assert b"Approve" in stack.unsigned("GET", ask["url"]).data
            assert stack.unsigned("POST", ask["url"] + "0", json="guessed").status == 404
            assert stack.unsigned("POST", ask["url"], json=f"{day} {PADDING}").status == 200
            assert stack.unsigned("POST", ask["url"], json="again").status == 409

        # The first day is answered last, so pairing by arrival would mix the days.
        for day in (*days[1:], days[0]):
            answer(day)

    def ended():
        (backfill,) = client.backfills("extract")
        return backfill if backfill["status"] != "running" else None

    backfill = eventually(ended, 180, what="the backfill's end")
    assert (backfill["status"], backfill["succeeded"], backfill["total"]) == ("succeeded", 3, 3)
    joins = sorted(client.runs("publish"), key=lambda run: run["scheduledFor"])
    assert [(run["scheduledFor"][:10], client.data(run["id"], "output")) for run in joins] == [
        (
            day,
            {
                "load": [f"{day} {shop} {PADDING}" for shop in ("north", "south", "west")],
                "approve": f"{day} {PADDING}",
            },
        )
        for day in days
    ]
    assert {run["answeredBy"] for run in client.runs("approve")} == {"the callback URL"}
    assert client.backfill("extract", days[0], days[-1], dry_run=True)["succeeded"] == 3
    assert not any("AccessDenied" in stack.logs(one) for one in ("worker", "reactor", "api"))
