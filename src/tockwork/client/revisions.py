"""The client's methods for a job's revisions."""

from collections.abc import Iterator

from tockwork.api import revision_schemas, schemas
from tockwork.client.calls import Calls


class RevisionCalls(Calls):
    def revisions(self, name: str) -> Iterator[revision_schemas.Revision]:
        """Its saves, pauses and deletions, newest first."""
        return self._pages("jobs", name, "revisions")

    def revision(self, name: str, revision: int) -> revision_schemas.RevisionDefinition:
        path = ["jobs", name, "revisions", str(revision)]
        return self._call(revision_schemas.RevisionDefinition, "GET", path)

    def rollback(self, name: str, to: int, *, revision: int | None = None) -> schemas.SavedJob:
        """Saves the definition of revision `to` as a new revision. With `revision`, raises
        Conflict if the job is no longer at it."""
        body = {"to": to, "revision": revision}
        return self._call(schemas.SavedJob, "POST", ["jobs", name, "rollback"], body)
