"""Loading job files for a command."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tockwork.backends import wall_clock
from tockwork.cli.terminal import working

if TYPE_CHECKING:
    from tockwork.jobs.compile import AppliedBy
    from tockwork.jobs.project import Project


def load(
    paths: Sequence[Path],
    state: Path,
    stack: str | None,
    *,
    now: int | None = None,
    applied_by: "AppliedBy" = "apply",
    installed_settings: Mapping[str, Any] | None = None,
    check_graph: bool = True,
) -> "Project":
    with working("Reading job files"):
        from tockwork.jobs.project import load_project

        return load_project(
            paths,
            now=wall_clock() if now is None else now,
            stack=stack,
            backend="aws" if stack else "local",
            applied_by=applied_by,
            installed_settings=installed_settings,
            check_graph=check_graph,
            ignore=[state],
        )
