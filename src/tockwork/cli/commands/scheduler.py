"""Running the scheduler on this machine, and looking in on it wherever it runs."""

import secrets
import signal
import socket
import threading
import webbrowser
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from tockwork.api.errors import response_for
from tockwork.api.messages import JSON, Request, Response
from tockwork.api.schemas import Status
from tockwork.cli import job_text, times
from tockwork.cli.options import paths_argument, state_option
from tockwork.cli.target import Target, to_installation
from tockwork.cli.terminal import Line, Toned, faint, note, print_json, say, say_all, strong
from tockwork.errors import TockworkError

if TYPE_CHECKING:
    from tockwork.client import Client

CONSOLE_PORT = 8626
"""Fixed, because a browser stores the theme and the graph's layout separately for each port."""

port_option = partial(click.option, "--port", metavar="N", type=click.IntRange(0, 65535))


@click.command()
@paths_argument(required=False)
@port_option(help="0 picks a free one. Default: 8625, or a free one if that is taken.")
@click.option(
    "--host",
    metavar="ADDRESS",
    default="127.0.0.1",
    help="Where to listen, such as 0.0.0.0 in a container. Default: 127.0.0.1.",
)
@click.option(
    "--allow-host", metavar="NAME", multiple=True, help="Also answer under this name. Repeatable."
)
@click.option(
    "--url",
    metavar="URL",
    help="Its address from outside, as behind a proxy. Webhook and callback URLs begin with it.",
)
@click.option("--example", is_flag=True, help="Run the bundled example, which needs no network.")
@click.option(
    "--drain",
    metavar="TIME",
    type=times.DURATION,
    help="How long running actions may go on once it is told to stop. Default: 8s.",
)
@state_option("Where jobs, runs and secrets are kept.")
@click.option("--json", "as_json", is_flag=True, help="Print only the URL on standard output.")
def serve(
    paths: tuple[Path, ...],
    port: int | None,
    host: str,
    allow_host: tuple[str, ...],
    url: str | None,
    example: bool,
    drain: int | None,
    state: Path,
    as_json: bool,
) -> None:
    """Apply job files, and run the scheduler, its API and its console.

    Changed files and code are reloaded; a bad edit keeps the old jobs. A job that is removed
    from its file is deleted. SIGHUP reloads at once.
    """
    from tockwork.backends.local import server
    from tockwork.backends.local.listening import Reach
    from tockwork.cli.commentary import Commentary
    from tockwork.jobs.starter import EXAMPLE

    reach = Reach(host, allow_host, url)
    served = [*paths, EXAMPLE] if example else paths
    drain = server.DRAIN if drain is None else drain
    with closing(Commentary(Target(state, None), as_json=as_json)) as commentary:
        server.serve(served, state=state, port=port, observer=commentary, drain=drain, reach=reach)


@click.command()
@to_installation
def status(target: Target, as_json: bool) -> None:
    """Check the scheduler's health. Exits 1 when it is unhealthy, or does not answer.

    Failing and overdue jobs are listed, but do not make the scheduler unhealthy.
    """
    try:
        health = target.client.status()
    except TockworkError as error:
        if as_json:
            print_json({"well": False, "reasons": [str(error)]})
        raise
    print_json(health) if as_json else say_all(_report(health, target))
    if not health["well"]:
        raise SystemExit(1)


def _report(health: Status, target: Target) -> list[Line]:
    place = f"The stack {health['stack']}" if health["stack"] else "The local server"
    verdict = Toned("healthy", "good") if health["well"] else Toned("unhealthy", "bad")
    if health["well"] and health["hold"]["held"]:
        verdict = Toned("held", "odd")
    lines: list[Line] = [
        [f"{place} is ", verdict, ".  ", faint(f"{target.client.url}, version {health['version']}")]
    ]
    for check in health["signals"]:
        mark = Toned("ok ", "good") if check["well"] else Toned("BAD", "bad")
        lines.append(["  ", mark, f"  {check['message']}"])
    if failing := health["troubledJobs"]:
        lines += [[], [strong("Unhealthy jobs")]]
        lines += [[f"  {job}: ", Toned(job_text.problems(failing[job]), "bad")] for job in failing]
        lines.append(target.tip("See why", "show", next(iter(failing))))
    if notices := health["unsentNotices"]:
        lines += [[], [strong("Notices not sent")]]
        lines += [[f"  {notice['job']}: {job_text.unsent(notice)}"] for notice in notices]
    return lines


@click.command()
@click.option("--no-browser", is_flag=True, help="Only print the link.")
@port_option(
    help=f"With --stack. 0 picks a free one. Default: {CONSOLE_PORT}, or a free one if it is taken."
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
    from tockwork.backends.local.hosting import hosting

    token = secrets.token_urlsafe(32)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    site = Site(partial(_forward, client), token=token, hooks=False)
    failed = threading.Event()
    with (
        _listen(port) as listener,
        hosting(site, listener, failed.set),
        suppress(KeyboardInterrupt),
    ):
        show(f"http://127.0.0.1:{listener.getsockname()[1]}", token)
        note(faint(f"This is the console of {target.stack}. Ctrl-C stops it."))
        failed.wait()
        raise TockworkError("the console has stopped answering")


def _forward(client: "Client", request: Request) -> Response:
    if (request.method, request.path) != ("GET", "/v1/caller"):
        return client.forward(request)
    # The stack cannot say which roles IAM gives its caller, so the client tries them.
    try:
        return Response(200, msgspec.json.encode(client.caller()), JSON)
    except TockworkError as error:
        return response_for(error)


def _listen(port: int | None) -> socket.socket:
    from tockwork.backends.local.listening import listen

    if port is None:
        with suppress(TockworkError):
            return listen(CONSOLE_PORT)
    return listen(port or 0)
