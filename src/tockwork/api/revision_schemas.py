"""What the API answers about a job's revisions."""

from typing import Any, Literal, TypedDict

from tockwork.api.schemas import KeyChange

Change = Literal["created", "updated", "paused", "resumed", "renamed", "deleted"]


class Revision(TypedDict):
    """A pause, a resume and a deletion have the number of the definition that they acted on. `by`
    is null for what was saved before revisions were kept. `via` is `console`, `cli`, `python`,
    `api`, `apply`, `deploy` or `serve`. `current` marks the definition that the job has now."""

    revision: int
    change: Change
    at: str
    by: str | None
    via: str
    file: str | None
    rolledBackTo: int | None
    current: bool
    keys: list[KeyChange]


class RevisionPage(TypedDict):
    items: list[Revision]
    next: str | None


class RevisionDefinition(TypedDict):
    revision: int
    definition: dict[str, Any]
    yaml: str
