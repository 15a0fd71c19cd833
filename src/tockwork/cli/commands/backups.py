"""Backup and restore."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from tockwork.cli.options import PATH
from tockwork.cli.target import Target, to_installation
from tockwork.cli.terminal import counted, note, print_json, say, strong, warn, working

if TYPE_CHECKING:
    from tockwork.client.backups import Archived


@click.command()
@click.argument("file", type=PATH)
@click.option("--with-secrets", is_flag=True, help="Include the secrets, unencrypted.")
@to_installation
def backup(file: Path, with_secrets: bool, target: Target, as_json: bool) -> None:
    """Write the jobs, runs, data and logs to one archive, while the scheduler goes on.

    \b
      tockwork backup prod.jsonl.gz --stack prod
    """
    with working("Beginning the backup") as show:
        saved = target.client.backup(file, with_secrets=with_secrets, on_progress=show)
    warn(saved["warnings"])
    if as_json:
        print_json(saved)
    else:
        say(f"Saved {_contents(saved)} in ", strong(saved["file"]), ".")


@click.command()
@click.argument("file", type=PATH)
@to_installation
def restore(file: Path, target: Target, as_json: bool) -> None:
    """Fill an empty installation from an archive, and hold it until `release`.

    The archive may be from either back end. A state folder needs no server, and is created.
    """
    try:
        with working("Checking the archive") as show:
            restored = target.client.restore(file, on_progress=show)
    except KeyboardInterrupt:
        note("\nThe restore is not complete. The same command goes on with it.")
        raise SystemExit(1) from None
    warn(restored["warnings"])
    if as_json:
        print_json(restored)
        return
    say(f"Restored {_contents(restored)}, as of {restored['takenAt']}.")
    first = "" if target.stack else "with its server running, "
    say(*target.tip(f"It is held. To let it go on, {first}run", "release"))


def _contents(archived: "Archived") -> str:
    jobs, runs = counted(archived["jobs"], "job"), counted(archived["runs"], "run")
    secrets = archived["secrets"]
    return f"{jobs}, {runs} and {counted(secrets, 'secret')}" if secrets else f"{jobs} and {runs}"
