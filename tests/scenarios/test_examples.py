"""The projects in examples/, run as a user would: copied, and pointed at a service."""

import shutil
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def install(backend, service):
    def install(name):
        shutil.copytree(EXAMPLES / name, backend.folder, dirs_exist_ok=True)
        file = backend.folder / "jobs.yaml"
        before, after = file.read_text().split("https://api.example.com")
        file.write_text(before + service.url + after)
        assert backend.apply_files()["warnings"] == []

    return install


def test_fetch_branch_and_report(backend, service, install):
    service.answer(
        "/stats", 503, {"requests": 200, "errors": 3}, {"requests": 90, "errors": 11}, 500
    )
    install("fetch-branch-report")
    backend.wait("3d")
    assert backend.history("fetch-stats")[:2] == ["07:00 failed", "07:01 succeeded"]
    assert service.posted("/reports") == [{"text": "200 requests, of which 1.5% failed"}]
    too_many, failure = [alert["text"] for alert in service.posted("/alerts")]
    assert too_many == "11 errors; the limit is 10"
    assert failure.startswith("fetch-stats failed: ") and "500" in failure


def test_fan_out_and_join(backend, service, install):
    orders = [("oslo", 120), ("bodø", 40), ("oslo", 30)]
    service.answer("/orders", [{"shop": shop, "amount": amount} for shop, amount in orders])
    service.answer("/refunds", 503, [{"shop": "oslo", "amount": 25}])
    install("fan-out-and-join")
    backend.wait("1d")
    assert [call.path for call in service.calls("/refunds")] == ["/refunds?day=2027-03-01"] * 2
    assert service.posted("/shops/oslo/statements") == [{"total": 125}]
    assert service.posted("/shops/bod%C3%B8/statements") == [{"total": 40}]


def test_wait_for_a_long_task(backend, service, install):
    running = {"state": "running"}
    service.answer("/exports", {"id": "e1"}, {"id": "e2"})
    service.answer("/exports/e1", running, running, {"state": "done", "rows": 5})
    service.answer("/exports/e2", running, {"state": "failed"})
    install("wait-for-a-long-task")
    backend.wait("14d")
    assert backend.starts("report") == ["03-07 03:03"]
    assert service.posted("/reports") == [
        {"text": "Exported 5 rows"},
        {"text": f"The export failed: see run {backend.runs('export')[1]['id']}"},
    ]
