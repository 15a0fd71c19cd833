"""Handing out an installation's records and blobs as they were at one instant, while it runs."""

from collections.abc import Sequence
from typing import NamedTuple

from tockwork.engine import payloads
from tockwork.engine.commands import restoring
from tockwork.engine.core import Engine
from tockwork.engine.ports import SNAPSHOT_SECONDS, SnapshotPage
from tockwork.errors import Conflict
from tockwork.schedule.instants import SECOND


class Begun(NamedTuple):
    id: str
    after: str


def begin(engine: Engine) -> Begun:
    """From now until `end`, the blobs that records give up are kept for it."""
    restoring.refuse_if_incomplete(engine)
    if payloads.backup_under_way(engine):
        raise Conflict(
            "another backup is being taken; one that was killed is given up after "
            f"{SNAPSHOT_SECONDS // 60} minutes"
        )
    engine.blobs.delete_folder(payloads.BACKUP)
    backup_id = engine.token()
    _extend(engine, backup_id)
    try:
        return Begun(backup_id, engine.store.snapshots.begin())
    except Exception:
        end(engine, backup_id)
        raise


def records(engine: Engine, backup_id: str, after: str) -> SnapshotPage:
    renew(engine, backup_id)
    return engine.store.snapshots.read(after)


def blobs(engine: Engine, backup_id: str, names: Sequence[str]) -> list[bytes | None]:
    def read(name: str) -> bytes | None:
        content = engine.blobs.get(name)
        return engine.blobs.get(payloads.set_aside(name)) if content is None else content

    renew(engine, backup_id)
    engine.store.snapshots.end()
    return engine.each(read, names)


def end(engine: Engine, backup_id: str) -> None:
    if payloads.backup_under_way(engine) in (backup_id, None):
        engine.store.snapshots.end()
        engine.blobs.delete_folder(payloads.BACKUP)


def renew(engine: Engine, backup_id: str) -> None:
    if not (engine.blobs.get(payloads.BACKUP_LEASE) or b"").startswith(f"{backup_id} ".encode()):
        raise Conflict("this backup has ended, or was given up; take another")
    _extend(engine, backup_id)


def _extend(engine: Engine, backup_id: str) -> None:
    lease = f"{backup_id} {engine.now() + SNAPSHOT_SECONDS * SECOND}"
    engine.blobs.put(payloads.BACKUP_LEASE, lease.encode())
