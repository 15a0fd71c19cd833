"""Jobs from files, and to files."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from tockwork.api.schemas import Applied
from tockwork.cli import change_text, projects
from tockwork.cli.options import dry_run_option, paths_argument
from tockwork.cli.target import Target, to_installation
from tockwork.cli.terminal import print_document, print_json, say_all, warn_of, working

if TYPE_CHECKING:
    from tockwork.jobs.project import Project


@click.command()
@paths_argument(required=True)
@dry_run_option
@click.option("--prune", is_flag=True, help="Delete the jobs that came from files and are gone.")
@to_installation
def apply(
    paths: tuple[Path, ...], dry_run: bool, prune: bool, target: Target, as_json: bool
) -> None:
    """Save the jobs of files or folders, and show what changes. If any is refused, none is saved.

    On AWS this changes definitions only; new code needs `deploy`. Pruning spares the jobs that
    were made through the API or the console.
    """
    settings = target.client.settings()
    project = projects.load(
        paths, target.state, target.stack, installed_settings=settings, check_graph=False
    )
    applied = apply_project(project, target, prune=prune, dry_run=dry_run)
    print_json(applied) if as_json else say_all(change_text.changes(applied, dry_run=dry_run))


def apply_project(
    project: "Project", target: Target, *, prune: bool, dry_run: bool, deploying: bool = False
) -> Applied:
    with working(f"Applying {len(project.drafts):,} jobs") as progress:
        applied = target.client.apply_project(
            project,
            prune=prune,
            dry_run=dry_run,
            deploying=deploying,
            on_progress=lambda remaining: progress(f"Applying: {remaining:,} changes to go"),
        )
    warn_of(applied["warnings"])
    return applied


@click.command()
@to_installation
def export(target: Target, as_json: bool) -> None:
    """Print the saved jobs and settings as one job file, which `apply` reads back unchanged.

    \b
      tockwork export > jobs.yaml
    """
    from tockwork.jobs.document import Document

    with working("Reading jobs"):
        text = target.client.export()
    print_json(Document(text).data) if as_json else print_document(text)
