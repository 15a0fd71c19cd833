"""The projects in examples/, run as a user would: copied, and pointed at a service."""

import runpy
import shutil
from pathlib import Path

import pytest

from tockwork.jobs.project import load_project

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
    assert service.posted("/reports") == [{"sent": 165}]


def test_nightly_load(backend, service, install):
    days = ["2027-02-24", "2027-02-25", "2027-02-26"]
    for day in days:
        service.answer(f"/orders/{day}", [f"order of {day}"])
        service.answer(f"/visits/{day}", *[503] * (day == days[1]), [f"visit of {day}"])
    install("nightly-load")
    backend.client.backfill("night", "2027-02-25", "2027-02-27", parallel=3)
    backend.wait("1m")
    (failed,) = [one for one in backend.client.pipelines("night") if one["status"] == "failed"]
    assert service.posted(f"/warehouse/{days[1]}") == []
    backend.client.rerun_failed(failed["root"])
    backend.wait("1m")
    for day in days:
        loaded = {"orders": [f"order of {day}"], "visits": [f"visit of {day}"]}
        assert service.posted(f"/warehouse/{day}") == [loaded]
        assert len(service.calls(f"/orders/{day}")) == 1


def test_approval(backend, service, install):
    install("approval")
    for order in ("A-17", "B-2"):
        backend.run("approve-refund", {"order": order, "amount": 120})
    backend.wait("2d")
    first, second = service.posted("/messages")
    backend.post(second["link"] + "&reject=true", {})
    backend.post(first["link"], {})
    assert service.posted("/refunds") == [{"order": "A-17", "amount": 120}]


def test_the_recipe_for_a_report_that_needs_last_nights_load(backend, service):
    recipes = (EXAMPLES.parent / "docs/recipes.md").read_text()
    file = recipes.partition("only if last night's load succeeded")[2].split("```")[1]
    file = file.removeprefix("yaml").replace("https://example.com", service.url)
    (backend.folder / "jobs.yaml").write_text(file)
    backend.apply_files()
    service.answer("/load", 200, 500, 200)
    backend.wait_until("2027-03-04T12:00:00Z")
    assert len(service.calls("/report")) == 2
    assert backend.starts("report") == ["03-02 09:00", "03-04 09:00"]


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


def test_saas(backend, service, monkeypatch):
    monkeypatch.setattr("tockwork.backends.aws.deploy.bundle.folder_on_stack", lambda *_: ".")
    shutil.copytree(EXAMPLES / "saas", backend.folder, dirs_exist_ok=True)
    file = backend.folder / "service.py"
    file.write_text(file.read_text().replace("https://api.example.com", service.url))
    client, app = backend.client, runpy.run_path(backend.folder / "app.py")
    client.apply_project(load_project([backend.folder], now=backend.now, backend=backend.kind))
    service.answer("/news", ["A new feature"])
    service.answer("/crm/changes", {"contacts": [], "cursor": "c1"})

    for customer in [*"abcdef"] * 2:
        app["crm_changed"](client, customer)
    backend.wait("1m")
    starts = sorted(run["startedAt"][11:19] for run in backend.runs("sync", status="succeeded"))
    assert starts == ["08:00:30"] * 5 + ["08:00:31"]
    app["crm_changed"](client, "a")
    backend.wait("1m")
    assert service.calls("/crm/changes")[-1].path == "/crm/changes?customer=a&cursor=c1"

    for customer, zone in {"a": "Europe/London", "b": "America/New_York", "c": "UTC"}.items():
        app["sign_up"](client, customer, zone)
    app["close_account"](client, "c")
    backend.wait("7h")
    assert backend.history("digest") == ["09:00 succeeded", "14:00 succeeded"]
    assert [mail["customer"] for mail in service.posted("/mail")] == ["a", "b"]
