"""Run these with `pytest`. They need no server and no network."""

from pathlib import Path
from unittest.mock import Mock

import jobs
import pytest
import service

from tockwork.testing import make_context, run_pipeline

HERE = Path(__file__).parent


@pytest.fixture
def api(monkeypatch: pytest.MonkeyPatch) -> Mock:
    monkeypatch.setattr(service, "request", stand_in := Mock())
    return stand_in


def test_a_sync_outlasts_an_outage_of_the_crm(api: Mock) -> None:
    down = ConnectionError("the CRM is down")
    api.side_effect = [down, down, {"contacts": ["Ada"], "cursor": "c1"}, None]

    result = run_pipeline(HERE, "sync", {"customer": "acme"})

    assert [run["status"] for run in result.runs] == ["failed", "failed", "succeeded"]
    assert result.output("sync") == "c1"
    api.assert_called_with("/contacts", {"customer": "acme", "contacts": ["Ada"]})


def test_a_sync_goes_on_from_its_cursor(api: Mock) -> None:
    api.return_value = {"contacts": [], "cursor": "c2"}

    assert jobs.sync(make_context(key="acme", previous="c1")) == "c2"
    api.assert_any_call("/crm/changes?customer=acme&cursor=c1")


def test_no_digest_is_mailed_without_news(api: Mock) -> None:
    api.return_value = []

    assert run_pipeline(HERE, "digest", {"customer": "acme"}).output("digest") == 0
    assert api.call_count == 1
