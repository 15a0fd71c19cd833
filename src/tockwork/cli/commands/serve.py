"""`serve`."""

from contextlib import closing
from pathlib import Path

import click

from tockwork.cli import times
from tockwork.cli.options import paths_argument, state_option
from tockwork.cli.target import Target


@click.command()
@paths_argument(required=False)
@click.option(
    "--port",
    metavar="N",
    type=click.IntRange(0, 65535),
    help="0 picks a free one. Default: 8625, or a free one if that is taken.",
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
    example: bool,
    drain: int | None,
    state: Path,
    as_json: bool,
) -> None:
    """Apply job files, and run the scheduler, its API and its console on 127.0.0.1.

    Changed files and code are reloaded; a bad edit keeps the old jobs. A job that is removed
    from its file is deleted.
    """
    from tockwork.backends.local import server
    from tockwork.cli.commentary import Commentary
    from tockwork.jobs.starter import EXAMPLE

    served = [*paths, EXAMPLE] if example else paths
    drain = server.DRAIN if drain is None else drain
    with closing(Commentary(Target(state, None), as_json=as_json)) as commentary:
        server.serve(served, state=state, port=port, observer=commentary, drain=drain)
