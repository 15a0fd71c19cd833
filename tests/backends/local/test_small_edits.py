"""An edit inside a few jobs is applied from an excerpt, and means what a whole load says."""

import json
import random
from contextlib import closing
from unittest.mock import Mock

import pytest

from testbed.backend import Backend
from testbed.waiting import eventually
from tockwork.api.applying import apply_served, as_served
from tockwork.backends.local import reloading, small_edits
from tockwork.engine.queries import job_views
from tockwork.errors import InvalidJobs
from tockwork.jobs import loader
from tockwork.jobs.excerpts import layout_of
from tockwork.jobs.export import from_yaml
from tockwork.jobs.project import load_project

YAML = """\
x-common: &common { kind: value, value: 1 }
vars: { word: hello }
defaults: { timeout: 5m, onFailure: alert }
jobs:
  a:
    schedule: "0 9 * * *"
    action: *common
  b:
    description: |
      Two lines,
      {{ $vars.word }}
    action: { kind: value, value: 2 }
  # A comment
  c:
    schedule:
      - kind: afterParent
        parent: a
    action: *common

  d:
    description: 'quoted'
    action: *common
  e: { action: *common, description: five }
  f:
    action: &own { kind: value, value: 3 }
  g:
    tags: [x, y]
    action: *common
  h:
    onFailure: alert
    action: *common
  i:
    action: *own
  j:
    description: ten
    action: *common
  alert:
    action: *common
  tidy:
    schedule: { kind: afterParent, parent: alert }
    action: *common
  k:
    action: *common
  l:
    description: last
    action: *common
settings: { timezone: Asia/Tokyo }
"""
JSON = json.dumps({"jobs": from_yaml(YAML)["jobs"], "vars": {"word": "hello"}}, indent=2)
TYPED = [
    *"7x'\",:#{}[]\n \t-",
    "",
    "",
    "\n...\n",
    "\n---\n",
    "\n  z:\n    action: *common\n",
    "\n  a:\n    action: *common\n",
    "\n    onFailure: alert\n",
    "\n    onFailure: null\n",
    "\n    timeout: 1m\n",
    "\n    schedule: { kind: afterParent, parent: alert }\n",
    "\n    tags: &common [z]\n",
    "\ntimezone: Europe/Paris\n",
    "\nx-rest:\n",
    "\rx-rest:\r",
]


def load(backend, file, text):
    file.write_text(text)
    project = as_served(load_project([file], now=backend.now, applied_by="serve"), {file: file})
    apply_served(backend.engine, project, [file])
    return {draft.name: draft.origin for draft in project.drafts}


def stored(backend):
    return [(job.name, job.spec, job.origin) for job in job_views.all_jobs(backend.engine)]


@pytest.mark.parametrize(
    "text", [YAML, YAML.replace("\n", "\r\n"), JSON], ids=["lf", "crlf", "json"]
)
def test_a_random_edit_means_what_it_does_to_a_whole_load(tmp_path, text):
    chance, file, backend, taken = random.Random(1), tmp_path / "jobs.yaml", Backend(), 0
    origins, layout = load(backend, file, text), layout_of(text.encode())
    for _ in range(600):
        at = chance.randrange(len(text))
        at = chance.choice([at, text.find("\n", at)])
        edited = text[:at] + chance.choice(TYPED) + text[at + chance.choice([0, 0, 1, 3, 20]) :]
        before = stored(backend)
        if small_edits.apply(backend.engine, file, layout, edited.encode(), origins) is None:
            assert stored(backend) == before
            continue
        taken, after = taken + 1, stored(backend)
        try:
            assert load(backend, file, edited) == origins, edited
        except InvalidJobs as refusal:
            pytest.fail(f"{refusal}\n{edited}")
        assert stored(backend) == after, edited
        origins = load(backend, file, text)
    assert taken > 10


def test_an_edit_reads_only_its_job_and_those_beside_it(tmp_path, monkeypatch):
    def write(word):
        jobs = (f"  job{n}:\n    action: {{kind: value, value: {n}}}\n" for n in range(200))
        (draft := tmp_path / ".draft").write_text("jobs:\n" + "".join(jobs).replace(" 70}", word))
        draft.replace(tmp_path / "jobs.yaml")

    write(" 70}")
    backend, observer, state = Backend(), Mock(), tmp_path / ".state"
    with closing(reloading.Reloader(backend.engine, [tmp_path], state, observer)) as reloader:
        reloader.apply()
        monkeypatch.setattr(loader, "JobFile", read := Mock(wraps=loader.JobFile))
        reloader.watch(lambda: None)
        for count, word in enumerate(["first", "second"], 2):
            write(f" {word}}}")
            eventually(lambda count=count: observer.applied.call_count == count)
            (change,) = observer.applied.call_args.args[0]["changes"]
            assert (change["job"], change["keys"][0]["after"]["value"]) == ("job70", word)
            assert backend.engine.job("job70").spec.steps[0]["value"] == word
        assert {len(call.args[0].data["jobs"]) for call in read.call_args_list} == {3}

        write(" 'open}")
        assert eventually(lambda: observer.refused.call_args).args[0].problems[0].line > 140
