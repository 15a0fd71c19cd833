"""More time for a run that its worker has held up."""

from tockwork.engine.changes import Change
from tockwork.engine.core import Engine
from tockwork.engine.records import Run


def extend_lease(engine: Engine, claimed: Run, until: int) -> bool:
    """False if the claim has been lost."""
    for _ in engine.tries():
        run = engine.read(Run, claimed.key)
        if run is None or run.claim != claimed.claim or run.due_at is None:
            return False
        if run.due_at >= until:
            return True
        run.due_at = until
        if engine.commit(Change(run)):
            return True
    return False
