"""What a join's run is given: `$parents`, `$parent` and `$failures`."""

import msgspec

from tockwork import limits
from tockwork.engine import payloads
from tockwork.engine.core import Engine
from tockwork.engine.records import (
    Payload,
    Run,
    Stored,
)
from tockwork.engine.rules import children, joins
from tockwork.engine.rules.joins import Found, Gathered
from tockwork.jobs.spec import Edge
from tockwork.parsing.data import is_placeholder, placeholder


def given_to(engine: Engine, run: Run, edge: Edge, gathered: Gathered) -> dict[str, Payload]:
    """`$parent` is the output of the parent that ended last."""
    copies = payloads.Copies(engine)
    data: dict[str, Payload] = {}
    last = next(iter(gathered.parents))
    for job, found in gathered.parents.items():
        name = f"parents.{job}"
        if isinstance(found, list):
            text = _as_list(engine, job, found)
            data[name] = payloads.keep(engine.blobs, f"{run.id}/{name}", text)
        else:
            data |= copies.hand(run.id, {name: _output(found)})
        if any(one.id == run.parent_run for one in joins.runs_in(found)):
            last = job
    if edge.on == "completed":
        failures = msgspec.json.encode(list(map(children.failure_of, gathered.failures))).decode()
        if len(failures.encode()) > limits.DATA_BYTES:
            failures = _too_large("the list of failures")
        data["failures"] = payloads.keep(engine.blobs, f"{run.id}/failures", failures)
    copies.make()
    data |= copies.hand(run.id, {"parent": data[f"parents.{last}"]})
    copies.make()
    return data


def _as_list(engine: Engine, job: str, found: list[Found]) -> str:
    outputs = [_output(run) for run in joins.runs_in(found)]
    if (
        sum(one.size if isinstance(one, Stored) else len(one) for one in outputs)
        > limits.DATA_BYTES
    ):
        return _too_large(f"the list of {job}'s outputs")
    stored = [one for one in outputs if isinstance(one, Stored)]
    texts = dict(
        zip(stored, engine.each(lambda one: payloads.load(engine.blobs, one), stored), strict=True)
    )
    if lost := next((one for one in outputs if isinstance(one, str) and is_placeholder(one)), None):
        return lost

    def text_of(one: Found) -> str:
        if isinstance(one, list):
            return f"[{','.join(map(text_of, one))}]"
        output = _output(one)
        return texts[output] if isinstance(output, Stored) else output

    text = text_of(found)
    return (
        text
        if len(text.encode()) <= limits.DATA_BYTES
        else _too_large(f"the list of {job}'s outputs")
    )


def _output(run: Run | None) -> Payload:
    return run.data.get("output", "null") if run and run.status == "succeeded" else "null"


def _too_large(what: str) -> str:
    return placeholder(f"{what} is larger than {limits.DATA_BYTES // limits.MB} MB")
