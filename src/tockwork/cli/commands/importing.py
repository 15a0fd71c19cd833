"""`import`: other schedulers' definitions, as a job file."""

import click

from tockwork import limits
from tockwork.cli.options import json_option, read_text
from tockwork.cli.terminal import print_document, print_json, warn


@click.command("import")
@click.argument("file", type=click.Path(readable=False, allow_dash=True))
@click.option("--system", is_flag=True, help="The crontab has a user column, as /etc/crontab does.")
@click.option(
    "--timezone", metavar="ZONE", help="Of the machine where cron ran. Default: this machine's."
)
@json_option
def import_(file: str, system: bool, timezone: str | None, as_json: bool) -> None:
    """Print a crontab, or EventBridge schedules or rules in JSON, as a job file.

    FILE may be - for standard input. What cannot be carried over is named on standard error.

    \b
      crontab -l | tockwork import - > jobs.yaml
    """
    from tockwork import importers
    from tockwork.jobs.document import Document

    content = read_text(file, limits.JOB_FILE_BYTES)
    imported = importers.convert(content, system=system, timezone=timezone)
    if as_json:
        print_json(Document(imported.yaml).data)
    else:
        print_document(imported.yaml)
    warn(imported.warnings)
