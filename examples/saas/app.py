"""What the application calls. It needs the right to start runs, and none to save jobs."""

from contextlib import suppress

from tockwork import Client, NotFound


def sign_up(client: Client, customer: str, timezone: str) -> None:
    given = {"customer": customer}
    client.put_schedule(
        "digest", key=customer, schedule="0 9 * * *", timezone=timezone, input=given
    )


def close_account(client: Client, customer: str) -> None:
    with suppress(NotFound):
        client.delete_schedule("digest", customer)


def crm_changed(client: Client, customer: str) -> None:
    """May be called for every change: a burst of them gives one run."""
    client.run("sync", {"customer": customer})
