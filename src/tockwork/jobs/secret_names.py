"""The secrets that a job's steps name outright. A name that is computed is known only in a run."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tockwork.expressions.syntax import STRING, Expression, split
from tockwork.expressions.template import templates_in
from tockwork.jobs.workers import Workers, is_listed, worker_for

# Strings are matched too, so that what they hold is passed over.
_SECRET = re.compile(
    rf"""{STRING}|\$secrets(?:\.(\w+(?:-\w+)*)|\[\s*['"]([\w.-]+)['"]\s*\])""", re.DOTALL
)


def secrets_named(step: Mapping[str, Any]) -> set[str]:
    """`step` is compiled, and valid."""
    until = step.get("until", {})
    matches = (match for source in _expressions(step) for match in _SECRET.finditer(source))
    names = {match[1] or match[2] for match in matches if match.lastindex}
    actions = step, until.get("action", {})
    return names | {one["sign"] for one in actions if one.get("kind") == "http" and "sign" in one}


def secrets_denied(
    named: str | None, steps: Sequence[dict[str, Any]], workers: Workers
) -> Iterator[tuple[int, str, str]]:
    """Each step's index, a secret that it names, and the job's worker, which does not list it."""
    worker = worker_for(named, steps, workers)
    if worker is None or worker not in workers:
        return
    for index, step in enumerate(steps):
        for name in sorted(secrets_named(step)):
            if not is_listed(name, workers[worker].get("secrets", ())):
                yield index, name, worker


def _expressions(step: Mapping[str, Any]) -> Iterator[str]:
    until = step.get("until", {})
    bare = [until[key] for key in ("when", "failWhen") if key in until]
    if step["kind"] == "switch":
        bare += [case["when"] for case in step["cases"]]
    yield from map(str, bare)
    for _, template in templates_in(step):
        if template not in bare:
            yield from (part.source for part in split(template) if isinstance(part, Expression))
