"""`console`."""

import secrets
import signal
import socket
import threading
import webbrowser
from contextlib import suppress

import click

from tockwork.cli.target import Target, to_installation
from tockwork.cli.terminal import faint, note, print_json, say
from tockwork.errors import TockworkError

USUAL_PORT = 8626
"""Fixed, because a browser stores the theme and the graph's layout separately for each port."""


@click.command()
@click.option("--no-browser", is_flag=True, help="Only print the link.")
@click.option(
    "--port",
    metavar="N",
    type=click.IntRange(0, 65535),
    help=f"With --stack. 0 picks a free one. Default: {USUAL_PORT}, or a free one if it is taken.",
)
@to_installation
def console(no_browser: bool, port: int | None, target: Target, as_json: bool) -> None:
    """Open the web console. The link that it prints signs you in, so keep it to yourself.

    For a stack, this command serves the console on 127.0.0.1 until it is stopped, and signs
    each request with your AWS credentials.
    """
    if port is not None and not target.stack:
        raise click.UsageError("--port goes with --stack; a local server has its own console.")
    client = target.client
    client.status()  # An error is easier to read here than in a browser.

    def show(url: str, token: str | None) -> None:
        link = f"{url}/#token={token}"
        if as_json:
            print_json({"url": link})
        else:
            say(link)
        if not no_browser:
            # A text-mode browser would not return until it is closed.
            opening = threading.Thread(target=webbrowser.open, args=[link], daemon=True)
            opening.start()
            opening.join(5)

    if not target.stack:
        show(client.url, client.token)
        return

    from tockwork.api.site import Site
    from tockwork.backends.local.server import hosting

    token = secrets.token_urlsafe(32)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    site = Site(client.forward, token=token, hooks=False)
    with _listen(port) as listener, hosting(site, listener), suppress(KeyboardInterrupt):
        show(f"http://127.0.0.1:{listener.getsockname()[1]}", token)
        note(faint(f"This is the console of {target.stack}. Ctrl-C stops it."))
        threading.Event().wait()


def _listen(port: int | None) -> socket.socket:
    from tockwork.backends.local.server import listen

    if port is None:
        with suppress(TockworkError):
            return listen(USUAL_PORT)
    return listen(port or 0)
