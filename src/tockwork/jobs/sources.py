"""The name of what a watcher watches."""

import hashlib
from typing import Any

from tockwork import triggers


def source_of(job: str, kind_name: str, fields: dict[str, Any]) -> str:
    kind = triggers.kind(kind_name)
    assert isinstance(kind, triggers.PolledKind)
    return f"{kind_name}.{hashlib.sha256(kind.source(job, fields).encode()).hexdigest()[:32]}"
