"""Approvals that are answered out of order."""

import pytest


@pytest.mark.parametrize(
    ("answers", "trouble"),
    [
        ([("newer", "approve"), ("older", "reject")], []),
        ([("older", "reject"), ("newer", "approve")], []),
        ([("newer", "reject"), ("older", "approve")], ["failing"]),
        ([("older", "approve"), ("newer", "reject")], ["failing"]),
        ([("older", "reject")], ["failing"]),
    ],
)
def test_the_newest_run_that_has_ended_sets_the_jobs_state(backend, answers, trouble):
    backend.apply("ask: {action: {kind: callback}, overlap: allow}")
    client, runs = backend.client, {}
    for name in ("older", "newer"):
        runs[name] = client.run("ask")["id"]
        backend.wait("1s")
    for name, answer in answers:
        client.answer(runs[name], reject=answer == "reject")
        backend.wait("1s")
    assert client.job("ask")["trouble"] == trouble
    assert client.status()["troubledJobs"].get("ask", []) == trouble
