"""Keeps a server's jobs and code in step with the files that it was started on."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import watchfiles

from tockwork.api.applying import apply_served
from tockwork.backends.local.observer import Observer
from tockwork.engine.core import Engine
from tockwork.engine.queries import installation
from tockwork.engine.records import Job, job_key
from tockwork.errors import TockworkError
from tockwork.jobs.files import SUFFIXES
from tockwork.jobs.project import load_project
from tockwork.jobs.spec import Draft, Origin

_SETTLED_MS = 200
"""An editor may empty a file before it writes it, so changes are read once they have stopped."""
_FILE_CLOCK_LAG_SECONDS = 0.02
_IGNORED_FOLDERS = frozenset({"__pycache__", "node_modules", "site-packages"})


class Reloader:
    def __init__(
        self, engine: Engine, paths: Sequence[Path], state: Path, observer: Observer
    ) -> None:
        self._engine, self._paths, self._state, self._observer = engine, paths, state, observer
        resolved = [path.resolve() for path in paths]
        self._folders = {path if path.is_dir() else path.parent for path in resolved}
        self._named = {*resolved, *(path.absolute() for path in paths)}
        self._stop = threading.Event()
        self._thread: threading.Thread | None = None
        self._refusal: str | None = None
        self._origins: dict[str, Origin | None] = {}
        """Each job's place and digest in the files, when they were last applied."""
        self._files: Sequence[Path] = ()
        self._read_at = 0.0

    def apply(self, *, quiet: bool = False) -> None:
        """Raises TockworkError, having changed nothing, if the files are refused."""
        self._read_at = time.time() - _FILE_CLOCK_LAG_SECONDS
        project = load_project(
            self._paths,
            now=self._engine.now(),
            applied_by="serve",
            installed_settings=installation.settings(self._engine),
            check_graph=False,
            ignore=[self._state],
        )
        wanted = replace(project, drafts=self._not_overruled(project.drafts))
        applied = apply_served(self._engine, wanted, self._paths, backend="local")
        self._origins = {draft.name: draft.origin for draft in project.drafts}
        self._files = project.files
        changed = applied["settings"] or any(one["change"] != "kept" for one in applied["changes"])
        if changed or not quiet:
            self._observer.applied(applied)

    def watch(self, reload_code: Callable[[], object]) -> None:
        self._thread = threading.Thread(target=self._watch, args=(reload_code,), daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stop.set()
        if self._thread:
            self._thread.join()

    def _not_overruled(self, drafts: list[Draft]) -> list[Draft]:
        """A job that was deleted, or applied from elsewhere, stays so until it changes in its file
        or another job there needs it."""
        same = {one.name: one for one in drafts if self._origins.get(one.name) == one.origin}
        stored = {job.name: job for job in self._engine.read_many(Job, list(map(job_key, same)))}
        overruled = {
            name: draft
            for name, draft in same.items()
            if name not in stored or _file_of(stored[name]) != _file_of(draft)
        }
        wanted = [draft for draft in drafts if draft.name not in overruled]
        for draft in wanted:
            needed = {*draft.spec.parents, draft.spec.on_failure or ""}
            wanted += [overruled.pop(n) for n in needed if n in overruled and n not in stored]
        return wanted

    def _watch(self, reload_code: Callable[[], object]) -> None:
        starting = True
        try:
            for changes in watchfiles.watch(
                *self._folders,
                watch_filter=lambda _, path: self._matters(Path(path)),
                step=_SETTLED_MS,
                rust_timeout=_SETTLED_MS,
                yield_on_timeout=True,
                stop_event=self._stop,
                raise_interrupt=False,
                ignore_permission_denied=True,
            ):
                code = {path for _, path in changes if path.endswith(".py")}
                if code:
                    reload_code()
                    self._observer.note(
                        f"Reloaded {', '.join(sorted({Path(p).name for p in code}))}"
                    )
                if any(path not in code for _, path in changes) or (starting and self._is_stale()):
                    self._reapply()
                starting = False
        except OSError as error:
            self._observer.note(f"Changed files will not be reloaded: {error}")

    def _is_stale(self) -> bool:
        """An edit that came after the files were read, and before the watch began, has no event."""
        try:
            return any(
                path.stat().st_mtime >= self._read_at for path in (*self._files, *self._folders)
            )
        except OSError:
            return True

    def _reapply(self) -> None:
        try:
            self.apply(quiet=self._refusal is None)
        except TockworkError as error:
            if str(error) != self._refusal:
                self._observer.refused(error)
            self._refusal = str(error)
        else:
            self._refusal = None

    def _matters(self, path: Path) -> bool:
        if path in self._named:
            return True
        folder = next((one for one in self._folders if path.is_relative_to(one)), None)
        if folder is None or (path.is_relative_to(self._state) and folder != self._state):
            return False
        parts = path.relative_to(folder).parts
        if any(part.startswith(".") or part in _IGNORED_FOLDERS for part in parts):
            return False
        searched = any(path.is_relative_to(named) for named in self._named)
        # A path with no suffix may be a whole folder of job files that was moved.
        return path.suffix == ".py" or (searched and path.suffix.lower() in (*SUFFIXES, ""))


def _file_of(job: Job | Draft) -> str | None:
    return job.origin.file if job.origin else None
