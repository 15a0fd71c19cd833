"""Taking a backup: read the records, then the blobs that they name, and write both to a file."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from tockwork.api import archive_schemas as schemas
from tockwork.api.hook_tokens import KEY_NAME
from tockwork.backends import wall_clock
from tockwork.client import archive
from tockwork.client.backups import Archived, Progress, Send
from tockwork.client.staging import Blob, Staging
from tockwork.engine import payloads
from tockwork.engine.ports import SnapshotPage
from tockwork.engine.records import FORMAT, Job, Run, Watch
from tockwork.errors import TockworkError

T = TypeVar("T")

Write = Callable[[schemas.Content], None]

_FAULTS_NAMED = 20
_SECRETS_PER_REQUEST = 10


def back_up(send: Send, path: Path, with_secrets: bool, show: Progress) -> Archived:
    begun = msgspec.json.decode(send("POST", ["backups"], None), type=schemas.BackupBegun)
    try:
        if begun.format > FORMAT:
            raise TockworkError("The installation is newer than this Tockwork; upgrade it here.")
        left_out = [] if with_secrets else begun.secrets
        header = archive.Header(FORMAT, begun.backend, begun.taken_at, left_out)
        # Beside the archive, since the system's temporary folder may be in memory.
        with (
            tempfile.TemporaryDirectory(dir=path.parent, prefix=".tockwork-backup-") as folder,
            closing(Staging(Path(folder, "staging.db"))) as staging,
            archive.writing(path, header) as write,
        ):
            backup = _Backup(send, begun, staging, write, show)
            backup.read_records()
            if with_secrets:
                backup.copy_secrets()
            backup.copy_blobs()
            backup.write_records()
    finally:
        with suppress(TockworkError):  # It is given up by itself in any case.
            send("DELETE", ["backups", begun.id], None)
    counts, faults = backup.counts, backup.faults
    if (untold := counts["faults"] - len(faults)) > 0:
        faults.append(f"And {untold:,} more like these.")
    return {
        "file": str(path),
        "takenAt": begun.taken_at,
        "backend": begun.backend,
        "jobs": counts["jobs"],
        "runs": counts["runs"],
        "secrets": counts["secrets"],
        "warnings": faults,
    }


class _Backup:
    def __init__(
        self, send: Send, begun: schemas.BackupBegun, staging: Staging, write: Write, show: Progress
    ) -> None:
        self._send, self._begun, self._staging = send, begun, staging
        self._write, self._show = write, show
        self.counts: Counter[str] = Counter()
        self.faults: list[str] = []

    def read_records(self) -> None:
        after, count = self._begun.after, 0
        while True:
            page = self._call(SnapshotPage, "records", schemas.RecordsWanted(after))
            self._staging.add(page)
            after, count = page.next, count + len(page.images)
            self._show(f"Reading records: {count:,}")
            if page.last and not self._staging.awaits_more():
                return

    def copy_secrets(self) -> None:
        names = iter(self._begun.secrets)
        while some := list(islice(names, _SECRETS_PER_REQUEST)):
            found = self._call(schemas.SecretValues, "secrets", schemas.SecretsWanted(some))
            for name, value in found.values.items():
                self._write(schemas.SecretEntry(name, value))
                self.counts["secrets"] += name != KEY_NAME

    def copy_blobs(self) -> None:
        staging = self._staging
        for _, record in staging.records():
            if not schemas.may_hold(record or "", "blob", "claim", "interrupted"):
                continue
            with suppress(TockworkError):  # Reported when the records are written.
                item = schemas.item_of(record or "")
                for stored in schemas.stored_in(item, record or ""):
                    staging.want(Blob(stored.blob, stored.size), payloads.identity(stored))
                if isinstance(item, Run) and (item.claim or item.status == "interrupted"):
                    staging.want(Blob(payloads.live_log(item.id), 0))
        self._fetch(staging.originals())
        self._fetch(staging.copies_of_the_missing())
        for name, source in staging.copies():
            self._write(schemas.CopyEntry(name, source))

    def write_records(self) -> None:
        self._show("Writing records")
        for key, record in self._staging.records():
            try:
                item = schemas.item_of(record or "")
            except TockworkError:
                self._fault(f"{' '.join(key)} is damaged, and is left out.")
                continue
            assert record is not None
            stored = schemas.stored_in(item, record) if self.counts["missing"] else ()
            if gone := [one for one in stored if self._staging.is_missing(one.blob)]:
                if item.expires_at is not None and item.expires_at <= wall_clock():
                    continue  # It expired during the backup.
                self._fault(f"The stored data {gone[0].blob} of {' '.join(key)} is gone.")
                if isinstance(item, Watch):
                    item.position = item.position_digest = None  # Or it could never poll again.
                    record = msgspec.json.encode(item).decode()
            self._write(schemas.RecordEntry(record))
            self.counts["jobs"] += isinstance(item, Job)
            self.counts["runs"] += isinstance(item, Run)

    def _fetch(self, blobs: Iterator[Blob]) -> None:
        waiting: list[Blob] = []
        offset = 0
        while waiting := waiting + list(islice(blobs, schemas.BLOBS_PER_REQUEST - len(waiting))):
            wanted = schemas.BlobsWanted(_names_that_fit(waiting), offset)
            for piece in self._call(schemas.Pieces, "blobs", wanted).pieces:
                name = waiting[0].name
                if piece.content is None:
                    self._staging.note_missing(name)
                    self.counts["missing"] += 1
                else:
                    self._write(schemas.BlobEntry(name, offset, piece.content))
                offset = offset + len(piece.content or b"") if piece.more else 0
                if not piece.more:
                    del waiting[0]
                    self.counts["blobs"] += 1
            self._show(f"Reading data and logs: {self.counts['blobs']:,}")

    def _fault(self, text: str) -> None:
        self.counts["faults"] += 1
        if len(self.faults) < _FAULTS_NAMED:
            self.faults.append(text)

    def _call(self, schema: type[T], what: str, body: Any) -> T:
        answer = self._send("POST", ["backups", self._begun.id, what], body)
        return msgspec.json.decode(answer, type=schema)


def _names_that_fit(blobs: list[Blob]) -> list[str]:
    names: list[str] = []
    room = schemas.PIECE_BYTES
    for blob in blobs:
        room -= blob.size
        if names and room < 0:
            break
        names.append(blob.name)
    return names
