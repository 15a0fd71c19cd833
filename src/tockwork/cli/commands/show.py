"""`show`: all about one job, or one run."""

from contextlib import suppress

import click

from tockwork.api.schemas import JobDetail, Watcher
from tockwork.cli import job_text, pipeline_text, run_text, times
from tockwork.cli.table import facts
from tockwork.cli.target import Target, complete_job, to_installation
from tockwork.cli.terminal import Line, Part, Toned, counted, faint, print_json, say_all, strong
from tockwork.errors import NotFound
from tockwork.triggers import pushed_kind

_RECENT_RUNS = 5


@click.command()
@click.argument("name", metavar="JOB|RUN", shell_complete=complete_job)
@to_installation
def show(name: str, target: Target, as_json: bool) -> None:
    """Show a job's state, next runs, definition and recent runs; or, given its id, one run."""
    if run_text.is_run_id(name):
        run = target.client.get_run(name)
        if as_json:
            print_json(run)
            return
        say_all(run_text.run_facts(run, target))
        with suppress(NotFound):  # Its root has expired.
            if len((pipeline := target.client.pipeline(name))["tree"]) > 1:
                say_all([[], *pipeline_text.tree(pipeline, target)])
        return
    job = target.client.job(name)
    if as_json:
        print_json(job)
        return
    lines: list[Line] = [*facts(_about(job, target)), [], [faint("DEFINITION")]]
    lines += [["  ", line] for line in job["yaml"].rstrip("\n").split("\n")]
    recent = []
    for outcome in job["recent"][:_RECENT_RUNS]:
        with suppress(NotFound):  # It has just expired.
            recent.append(target.client.get_run(outcome["id"]))
    lines.append([])
    if recent:
        lines += run_text.run_table(recent)
    else:
        lines.append(target.tip("No runs yet. Try it", "run", name, "--wait"))
    say_all(lines)


def _about(job: JobDetail, target: Target) -> list[tuple[str, Part | Line | None]]:
    origin, failure = job["origin"], job["lastFailure"]
    source = "the API"
    if origin:
        edited = ", edited through the API since" if origin["edited"] else ""
        source = f"{origin['file']} (by {origin['appliedBy']}{edited})"
    return [
        ("Job", strong(job["name"])),
        ("About", job["description"]),
        ("State", job_text.state(job)),
        ("Last error", Toned(f"{failure['error']} ({failure['id']})", "bad") if failure else None),
        ("Schedule", job["schedule"]),
        *(
            ("" if index else "Next runs", times.told(at, job["timezone"]))
            for index, at in enumerate(job["nextRuns"])
        ),
        ("Its URL", target.command("hook", job["name"]) if pushed_kind(job["trigger"]) else None),
        *(_watching(job["watcher"]) if job["watcher"] else ()),
        *(("Unsent", Toned(job_text.unsent(notice), "bad")) for notice in job["unsentNotices"]),
        *(("Warning", Toned(warning["message"], "odd")) for warning in job["warnings"]),
        ("Children", ", ".join(job["children"])),
        ("Tags", ", ".join(job["tags"])),
        ("From", source),
        ("Changed", times.told(job["updatedAt"])),
    ]


def _watching(watcher: Watcher) -> list[tuple[str, Part | Line | None]]:
    failure = f"{watcher['error']} ({counted(watcher['failures'], 'poll')} in a row)"
    return [
        ("Last poll", times.told(watcher["polledAt"]) or "none yet"),
        ("Next poll", times.told(watcher["nextPollAt"])),
        ("Poll error", watcher["error"] and Toned(failure, "bad")),
        ("Note", watcher["note"]),
    ]
