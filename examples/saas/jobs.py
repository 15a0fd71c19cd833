"""Two jobs serve every customer. app.py shows how an application starts them."""

from datetime import timedelta
from urllib.parse import urlencode

import service

import tockwork


@tockwork.job(retry=3)
def digest(ctx: tockwork.Context) -> int:
    """It has no schedule of its own: each customer gets one on signing up."""
    query = urlencode({"customer": ctx.input["customer"], "until": ctx.scheduled_for.isoformat()})
    if news := service.request(f"/news?{query}"):
        service.request("/mail", {"customer": ctx.input["customer"], "lines": news})
    return len(news)


@tockwork.job(
    per="$input.customer",  # Each customer has a turn, a debounce and a cursor of their own.
    limits="crm",  # It counts runs, so a run makes one request to the CRM.
    debounce=timedelta(seconds=30),
    remember=True,
    retry={"count": 5, "delays": [timedelta(seconds=10), timedelta(minutes=5)]},
)
def sync(ctx: tockwork.Context) -> str:
    """Copies what has changed in the CRM since the last success, and returns the new cursor."""
    query = urlencode({"customer": ctx.key, "cursor": ctx.previous or ""})
    changes = service.request(f"/crm/changes?{query}")
    # The cursor moves only with a success, so contacts that were not stored are fetched again.
    service.request("/contacts", {"customer": ctx.key, "contacts": changes["contacts"]})
    return str(changes["cursor"])
