"""Restoring an archive: check all of it, load it, and then activate what is due."""

from collections.abc import Iterable, Iterator
from itertools import islice

import msgspec

from tockwork.api import archive_schemas as schemas
from tockwork.api.hook_tokens import KEY_NAME
from tockwork.client.archive import Reader
from tockwork.client.backups import Archived, Progress, Send
from tockwork.engine import stored_names
from tockwork.engine.records import Job, Key, Run
from tockwork.errors import TockworkError
from tockwork.limits import MB
from tockwork.schedule.instants import NEVER

_REQUEST_BYTES = 3 * MB
_ACTIVATED_AT_ONCE = 100
_DUE_AT = stored_names.field("due_at")
_MOST_WARNINGS = 50
_SHOWN_EVERY = 10_000


def verify(reader: Reader, file: str, show: Progress) -> Archived:
    """Raises TockworkError if anything is wrong with the archive."""
    jobs = runs = secrets = 0
    for count, entry in enumerate(reader.entries()):
        try:
            item = schemas.checked(entry)
        except TockworkError as error:
            raise reader.damaged(error) from None
        jobs += isinstance(item, Job)
        runs += isinstance(item, Run)
        secrets += isinstance(entry, schemas.SecretEntry) and entry.name != KEY_NAME
        if count % _SHOWN_EVERY == 0:
            show(f"Checking the archive: {count:,}")
    return {
        "file": file,
        "takenAt": reader.header.taken_at,
        "backend": reader.header.backend,
        "jobs": jobs,
        "runs": runs,
        "secrets": secrets,
        "warnings": [],
    }


def restore(send: Send, reader: Reader, found: Archived, show: Progress) -> Archived:
    header, path = reader.header, ["restores", reader.digest]
    answer = send("PUT", path, schemas.RestoreWanted(header.format))
    begun = msgspec.json.decode(answer, type=schemas.RestoreBegun)
    warnings = dict.fromkeys(_what_is_lacking(reader, begun, found["jobs"]))
    count = 0
    for entries in () if begun.loaded else _batches(reader.entries()):
        answer = send("POST", [*path, "entries"], schemas.Entries(header.backend, entries))
        if len(warnings) < _MOST_WARNINGS:
            warnings |= dict.fromkeys(msgspec.json.decode(answer, type=schemas.Loaded).warnings)
        show(f"Loading: {(count := count + len(entries)):,}")
    due, count = _due(reader), 0
    while some := list(islice(due, _ACTIVATED_AT_ONCE)):
        send("POST", [*path, "activate"], schemas.Activation(some))
        show(f"Scheduling what is unfinished: {(count := count + len(some)):,}")
    send("DELETE", path, None)
    found["warnings"] = list(warnings)[:_MOST_WARNINGS]
    if len(warnings) >= _MOST_WARNINGS:
        found["warnings"].append("Further warnings are left out.")
    return found


def _what_is_lacking(reader: Reader, begun: schemas.RestoreBegun, jobs: int) -> Iterator[str]:
    lacking = sorted({*reader.header.secrets_left_out} - {*begun.secrets})
    if names := [name for name in lacking if name != KEY_NAME]:
        yield f"These secrets are not in the archive, so set them again: {', '.join(names)}"
    if KEY_NAME in lacking:
        yield "Without the secrets, webhooks get new tokens: `tockwork hook JOB` prints each."
    if jobs and begun.backend == "aws":
        yield "An archive holds no code. Deploy your job files before the release."


def _batches(entries: Iterable[schemas.Content]) -> Iterator[list[schemas.Content]]:
    batch: list[schemas.Content] = []
    room = _REQUEST_BYTES
    for entry in entries:
        size = len(msgspec.json.encode(entry))
        if batch and (size > room or len(batch) == schemas.ENTRIES_PER_REQUEST):
            yield batch
            batch, room = [], _REQUEST_BYTES
        batch.append(entry)
        room -= size
    if batch:
        yield batch


def _due(reader: Reader) -> Iterator[tuple[Key, int]]:
    for entry in reader.entries():
        if isinstance(entry, schemas.RecordEntry) and schemas.may_hold(entry.record, _DUE_AT):
            item = schemas.item_of(entry.record)
            if item.due_at is not None and item.due_at != NEVER:
                yield item.key, item.due_at
