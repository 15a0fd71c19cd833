"""Routes for backup and restore. An archive of any size passes through them a page at a time.

All are POSTs, since a reader may call any GET, and these give out callback tokens and secrets.
"""

from pathlib import Path

from msgspec.structs import replace

from tockwork.api import archive_schemas as schemas
from tockwork.api import integrations
from tockwork.api.backend import Backend
from tockwork.api.hook_tokens import KEY_NAME
from tockwork.api.presenting import definition_of
from tockwork.api.routing import Route
from tockwork.engine.commands import backups, restoring
from tockwork.engine.ports import INSTALLATION, SnapshotPage
from tockwork.engine.queries import installation
from tockwork.engine.records import FORMAT, Job
from tockwork.errors import Conflict, InvalidJobs, TockworkError, Unavailable
from tockwork.parsing.spelling import quoted
from tockwork.schedule.instants import to_iso


def begin_backup(backend: Backend) -> schemas.BackupBegun:
    """Begin a backup of the installation as it is now. There is one at a time."""
    names = backend.secrets.names()
    backup, after = backups.begin(backend.engine)
    now = to_iso(backend.engine.now())
    return schemas.BackupBegun(backup, after, FORMAT, backend.kind, now, names)


def read_records(backend: Backend, backup: str, body: schemas.RecordsWanted) -> SnapshotPage:
    """Read the next page of a backup's records."""
    return backups.records(backend.engine, backup, body.after)


def read_blobs(backend: Backend, backup: str, body: schemas.BlobsWanted) -> schemas.Pieces:
    """Read the data and logs that a backup's records name, once all the records are read."""
    for name in body.names:
        schemas.check_blob_name(name)
    pieces: list[schemas.Piece] = []
    offset, room = body.offset, schemas.PIECE_BYTES
    for content in backups.blobs(backend.engine, backup, body.names):
        rest = len(content or b"") - offset
        # A live log may be rewritten at any time, so only a blob that fits no answer is cut.
        if pieces and rest > room:
            break
        pieces.append(schemas.Piece(content and content[offset : offset + room], rest > room))
        if rest > room:
            break
        offset, room = 0, room - max(rest, 0)
    return schemas.Pieces(pieces)


def read_secrets(
    backend: Backend, backup: str, body: schemas.SecretsWanted
) -> schemas.SecretValues:
    """Read the values of secrets, for a backup that includes them."""
    backups.renew(backend.engine, backup)
    values = {name: backend.secrets.get(name) for name in body.names}
    return schemas.SecretValues({name: one for name, one in values.items() if one is not None})


def end_backup(backend: Backend, backup: str) -> None:
    """End a backup, finished or not."""
    backups.end(backend.engine, backup)


def begin_restore(
    backend: Backend, archive: str, body: schemas.RestoreWanted, caller: str
) -> schemas.RestoreBegun:
    """Begin or resume restoring an archive into an empty installation, and hold it."""
    if body.format > FORMAT:
        raise Conflict(
            f"the archive has format {body.format}, and this installation reads up to {FORMAT}; "
            "upgrade it first"
        )
    loaded = restoring.begin(backend.engine, archive, caller)
    return schemas.RestoreBegun(loaded, backend.kind, backend.secrets.names())


def load_entries(backend: Backend, archive: str, body: schemas.Entries) -> schemas.Loaded:
    """Store the next of an archive's entries. Nothing comes of them yet."""
    engine, entries = backend.engine, body.entries
    items = list(filter(None, map(schemas.checked, entries)))
    restoring.check_begun(engine, archive)
    warnings = []
    for entry in entries:
        if isinstance(entry, schemas.SecretEntry):
            warnings += _load_secret(backend, entry)
    blobs = [entry for entry in entries if isinstance(entry, schemas.BlobEntry)]
    engine.each(
        lambda one: restoring.load_blob(engine, one.name, 0, one.content),
        [one for one in blobs if not one.offset],
    )
    for later in (one for one in blobs if one.offset):
        restoring.load_blob(engine, later.name, later.offset, later.content)
    copies = [entry for entry in entries if isinstance(entry, schemas.CopyEntry)]
    engine.each(lambda one: engine.blobs.copy(one.source, one.name), copies)
    # The settings first, as the jobs are checked against them.
    restoring.load(engine, [item for item in items if item.key[0] == INSTALLATION])
    for job in (item for item in items if isinstance(item, Job)):
        warnings += _move(backend, job) if body.backend != backend.kind else []
        warnings += _check_folder(backend, job)
    restoring.load(engine, [item for item in items if item.key[0] != INSTALLATION])
    return schemas.Loaded(warnings)


def activate_records(backend: Backend, archive: str, body: schemas.Activation) -> None:
    """Give records their due times, once all the entries are stored."""
    restoring.check_begun(backend.engine, archive)
    restoring.activate(backend.engine, archive, body.due)


def end_restore(backend: Backend, archive: str) -> None:
    """End a restore. The installation stays held."""
    restoring.end(backend.engine, archive)


def _load_secret(backend: Backend, secret: schemas.SecretEntry) -> list[str]:
    name, present = secret.name, backend.secrets.get(secret.name)
    if present is not None:
        if present == secret.value:
            return []
        if name == KEY_NAME:
            return ["Webhook tokens differ from the archive's: `tockwork hook JOB` prints each."]
        return [f"The secret {name} was already set here, and keeps that value."]
    try:
        if name == KEY_NAME:
            backend.secrets.set(name, secret.value)
        else:
            integrations.set_secret(backend, name, integrations.Secret(secret.value))
    except Unavailable:
        raise
    except TockworkError as error:
        return [f"The secret {quoted(name)} is not restored: {error}"]
    return []


def _move(backend: Backend, job: Job) -> list[str]:
    """Gives a job from the other back end a code folder of this one's, and checks it here."""
    from tockwork.jobs.compile import compile_job

    folder = job.spec.folder
    if folder is not None and backend.folder is not None:
        # On AWS it is relative to the deployed files, and locally it is absolute.
        folder = backend.folder if backend.kind == "aws" else str(Path(backend.folder, folder))
        job.spec = replace(job.spec, folder=folder)
    try:
        compile_job(
            job.name,
            definition_of(job),
            settings=installation.settings(backend.engine),
            folder=folder,
            backend=backend.kind,
            now=backend.engine.now(),
        )
    except InvalidJobs as error:
        return [f"Change this job before the release: {problem}" for problem in error.problems]
    return []


def _check_folder(backend: Backend, job: Job) -> list[str]:
    folder = job.spec.folder
    if backend.kind == "aws" or folder is None or Path(folder).is_dir():
        return []
    return [f"There is no folder {folder}. Serve or apply the jobs whose code was there."]


ROUTES = (
    Route("POST", "/v1/backups", begin_backup),
    Route("POST", "/v1/backups/{backup}/records", read_records),
    Route("POST", "/v1/backups/{backup}/blobs", read_blobs),
    Route("POST", "/v1/backups/{backup}/secrets", read_secrets),
    Route("DELETE", "/v1/backups/{backup}", end_backup),
    Route("PUT", "/v1/restores/{archive}", begin_restore),
    Route("POST", "/v1/restores/{archive}/entries", load_entries),
    Route("POST", "/v1/restores/{archive}/activate", activate_records),
    Route("DELETE", "/v1/restores/{archive}", end_restore),
)
