"""Each command that needs no AWS: its CPU time and the server's, with all that follows from it."""

import json
import os
import shlex
import subprocess

from benchmarks.harness import own_cpu_seconds, until_quiet
from benchmarks.start_up import TOCKWORK
from benchmarks.wide.installation import Costs, Site
from testbed.server import Server
from tockwork.cli.main import COMMANDS

_ONLY_ON_AWS = {"deploy", "remove"}


class _Shell:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.costs: Costs = {}

    def run(self, *lines: str, **values: str) -> None:
        """A word in capitals stands for one of `values`, which differ from size to size."""
        for line in lines:
            words = [values.get(word, word) for word in shlex.split(line)]
            folder, before = self.site.server.folder, self.site.cpu()
            with (folder / "printed").open("wb") as printed, (folder / "notes").open("wb") as notes:
                process = subprocess.Popen(
                    [TOCKWORK, *words],
                    cwd=folder,
                    stdin=subprocess.PIPE,
                    stdout=printed,
                    stderr=notes,
                )
            assert process.stdin
            process.stdin.write(values.get("stdin", "").encode())
            process.stdin.close()
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            assert process.returncode == 0, (line, (folder / "notes").read_text())
            self.costs[f"`{line}`"] = usage.ru_utime + usage.ru_stime + self.site.cpu() - before


def measure(site: Site) -> Costs:
    shell = _Shell(site)
    for part in (_files, _jobs, _runs, _pipelines, _set_up):
        part(site, shell)
    missing = COMMANDS.keys() - {case.strip("`").split()[0] for case in shell.costs} - _ONLY_ON_AWS
    assert not missing, f"these commands are not timed: {missing}"
    return shell.costs


def _files(site: Site, shell: _Shell) -> None:
    folder = site.server.folder
    lines = [f"{n % 60} {n % 24} * * * ./sync --account {n}\n" for n in range(site.size)]
    (folder / "crontab").write_text("".join(lines))
    shell.run("init starter", "schema", "completion bash", "import crontab --timezone UTC")
    shell.run("next '*/5 9-17 * * mon-fri' --count COUNT", COUNT=str(site.size // 10))
    shell.run("export")
    (folder / "printed").rename(folder / "jobs.yaml")
    shell.run("validate jobs.yaml", "apply jobs.yaml --dry-run", "apply jobs.yaml")
    shell.run("simulate jobs.yaml --from 2030-01-01T00:00 --to 2030-01-01T06:00 --summary")
    with Server(folder, "--state", "served", paths=["jobs.yaml"], state="served") as server:
        until_quiet(server.process.pid)
        shell.costs["`serve jobs.yaml`"] = own_cpu_seconds(server.process.pid)


def _jobs(site: Site, shell: _Shell) -> None:
    shell.run("jobs", "jobs --json", "jobs --tag team-3", "show stage-000", "show digest")
    shell.run("schedule hourly", "schedules digest", "pause digest", "resume digest")
    shell.run("revisions edited", "rollback edited --to 2", "delete job-00007")


def _runs(site: Site, shell: _Shell) -> None:
    (site.server.folder / "input.json").write_text(json.dumps(site.data))
    shell.run("run talk --input @input.json --wait")
    run = next(site.client.runs("talk"))["id"]
    shell.run("show RUN", "logs RUN", "rerun RUN --wait", RUN=run)
    shell.run("runs", "runs --status failed", "runs --limit COUNT", COUNT=str(site.size))
    shell.run("answer RUN --input @input.json", RUN=site.callback().run)
    site.client.pause("broken")
    shell.run("rerun --job broken --status failed --yes")
    shell.run("cancel --job broken --status queued --yes", "cancel remind --key k500")


def _pipelines(site: Site, shell: _Shell) -> None:
    root = site.failed_pipeline()
    shell.run("pipelines", "show ROOT", "rerun ROOT --failed", ROOT=root)
    shell.run("cancel ROOT --pipeline", ROOT=site.waiting_pipeline())
    shell.run("backfill hourly --from 2020-01-01 --to LAST", LAST=site.last_hour)
    shell.run("backfills hourly")


def _set_up(site: Site, shell: _Shell) -> None:
    shell.run("status", "hold", "release", "limits", "console --no-browser", "hook hook")
    shell.run("secret set NEW", "secret list", "secret delete NEW", stdin="correct-horse")
    shell.run("token create new --role read", "token list", "token revoke new")
    shell.run("test-trigger watch", "test-notice hook")
    shell.run("backup archive", "restore archive --state restored")
