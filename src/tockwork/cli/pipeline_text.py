"""Pipeline runs and backfills, as lines for people."""

from collections.abc import Mapping, Sequence

from tockwork.api.schemas import BackfillProgress, Pipeline, PipelineDetail, PipelineNode, RunStatus
from tockwork.backends import wall_clock
from tockwork.cli import run_text, times
from tockwork.cli.table import Column, table
from tockwork.cli.target import Target
from tockwork.cli.terminal import Line, Part, Toned, faint, one_line
from tockwork.schedule.instants import from_iso

_DEEPEST_INDENT = 20


def status(found: Pipeline | BackfillProgress) -> Toned:
    return Toned(found["status"], run_text.TONES.get(found["status"], "odd"))


def summary(found: Pipeline) -> str:
    """Such as `extract 1 succeeded; load 499 succeeded, 1 failed`."""
    return "; ".join(f"{job} {_counts(counts)}" for job, counts in found["counts"].items())


def pipeline_table(found: Sequence[Pipeline]) -> list[Line]:
    now = wall_clock()
    columns = [
        Column("ROOT"),
        Column("STATUS"),
        Column(f"SCHEDULED ({times.on_clock(now):%Z})", spare=1),
        Column("RUNS", below=True),
    ]
    rows: list[list[Part]] = [
        [one["root"], status(one), times.in_brief(from_iso(one["scheduledFor"]), now), summary(one)]
        for one in found
    ]
    return table(columns, rows)


def tree(found: PipelineDetail, target: Target) -> list[Line]:
    labels = [
        "  " * min(node["depth"] + 1, _DEEPEST_INDENT) + node["job"] for node in found["tree"]
    ]
    width = max(map(len, labels), default=0) + 2
    lines: list[Line] = [[faint("PIPELINE RUN  "), status(found)]]
    lines += (
        [label.ljust(width), *_node(node)]
        for label, node in zip(labels, found["tree"], strict=True)
    )
    if found["status"] in ("failed", "incomplete"):
        lines.append(target.tip("Repair it", "rerun", found["root"], "--failed"))
    return lines


def progress(backfill: BackfillProgress) -> str:
    ended = backfill["succeeded"] + backfill["failed"]
    failed = f", {backfill['failed']:,} failed" if backfill["failed"] else ""
    running = f", {backfill['running']:,} running" if backfill["running"] else ""
    left = backfill["total"] - ended - backfill["running"]
    cancelled = f", {left:,} cancelled" if left and backfill["status"] == "cancelled" else ""
    return f"{ended:,} of {backfill['total']:,} slots ended{failed}{running}{cancelled}"


def backfill_table(found: Sequence[BackfillProgress], zone: str) -> list[Line]:
    columns = [
        Column("ID"),
        Column("STATUS"),
        Column("FROM", spare=1),
        Column("PROGRESS", below=True),
    ]
    rows: list[list[Part]] = [
        [one["id"], status(one), times.in_full(from_iso(one["firstAt"]), zone), progress(one)]
        for one in found
    ]
    return table(columns, rows)


def _counts(counts: Mapping[RunStatus, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


def _node(node: PipelineNode) -> Line:
    if (run := node["run"]) is None:
        return [Toned("waiting for its parents", "busy")]
    state = run_text.status(run)
    if node["fanOut"] or sum(node["counts"].values()) > 1:
        state = state._replace(text=_counts(node["counts"]))
        if run["status"] == "succeeded":
            return [state]
    why = ": ".join(filter(None, [run["reason"], node["error"] and one_line(node["error"])]))
    return [state, faint(f"  {run['id']}"), *([Toned(f"  {why}", state.tone)] if why else [])]
