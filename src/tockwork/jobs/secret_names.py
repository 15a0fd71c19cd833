"""The secrets that a job's steps name outright. A name that is computed is known only in a run."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from tockwork import actions
from tockwork.expressions.syntax import STRING, Expression, split
from tockwork.expressions.template import templates_in
from tockwork.jobs.workers import Workers, is_listed, worker_for

# Strings are matched too, so that what they hold is passed over.
_SECRET = re.compile(
    rf"""{STRING}|\$secrets(?:\.(\w+(?:-\w+)*)|\[\s*['"]([\w.-]+)['"]\s*\])""", re.DOTALL
)


def secrets_named(step: dict[str, Any]) -> set[str]:
    """`step` is compiled, and valid."""
    matches = (match for source in _expressions(step) for match in _SECRET.finditer(source))
    names = {match[1] or match[2] for match in matches if match.lastindex}
    return names | {name for kind, fields in _actions_of(step) for name in kind.secrets(fields)}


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


def _actions_of(step: dict[str, Any]) -> Iterator[tuple[actions.ActionKind[Any], dict[str, Any]]]:
    for fields in actions.with_polls([step]):
        if kind := actions.usable_kind(fields["kind"]):
            yield kind, fields


def _expressions(step: dict[str, Any]) -> Iterator[str]:
    until = step.get("until", {})
    bare = [until[key] for key in ("when", "failWhen") if key in until]
    bare += [one for kind, fields in _actions_of(step) for one in kind.conditions(fields)]
    yield from map(str, bare)
    for _, template in templates_in(step):
        if template not in bare:
            yield from (part.source for part in split(template) if isinstance(part, Expression))
