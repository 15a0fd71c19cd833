"""Other schedulers' definitions, rewritten as a job file."""

from typing import NamedTuple

from tockwork import limits
from tockwork.errors import TooLarge
from tockwork.parsing.decoding import without_bom


class Imported(NamedTuple):
    yaml: str
    warnings: list[str]
    """Each way in which the jobs differ from their source."""


def convert(content: str, *, system: bool = False, timezone: str | None = None) -> Imported:
    """Reads a crontab, or EventBridge's JSON. A `system` crontab has a user column. `timezone` is
    that of the machine where the crontab ran, by default this one.

    Raises TockworkError when there are entries and none can be imported.
    """
    from tockwork.importers import crontab, eventbridge
    from tockwork.importers.output import Output

    if len(content) > limits.JOB_FILE_BYTES:
        raise TooLarge(f"the file is larger than {limits.JOB_FILE_BYTES // limits.MB} MB")
    content = without_bom(content)
    output = Output()
    if eventbridge.is_export(content):
        eventbridge.read(content, output)
        if timezone is not None:
            output.warnings.append("--timezone is ignored: EventBridge's schedules have their own")
    else:
        crontab.read(content, output, system=system, timezone=timezone)
    return Imported(output.finish(), output.warnings)
