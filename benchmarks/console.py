"""The console in Chromium, on a server with 10,000 jobs and 1,000,000 runs."""

import math
import tempfile
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from statistics import median

from playwright.sync_api import Page

from benchmarks.grid_seed import FAN_OUT, GRID_JOBS, GRID_SLOTS, seed_grid
from benchmarks.harness import percentile
from benchmarks.rows import Row
from benchmarks.seed import PIPELINE, seed
from testbed.browser import chromium, middle, sign_in, tab
from testbed.server import Server

LOADS = 5
DRAG_STEPS = 240
FRAME_MS = 1000 / 60

# Looks in each frame, and reads the clock in the next, by when what it found has been painted.
TIME_UNTIL_PAINTED = """selectors => new Promise((done) => {
    const look = () => selectors.every((one) => document.querySelector(one))
        ? requestAnimationFrame(() => done(performance.now()))
        : requestAnimationFrame(look);
    look();
})"""
RECORD_FRAMES = """() => {
    globalThis.frameTimes = [];
    const record = (time) => { frameTimes.push(time); requestAnimationFrame(record); };
    requestAnimationFrame(record);
}"""


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        seed(Path(scratch) / ".tockwork")
        yield from measure(Path(scratch))
    yield from grid_rows()


def grid_rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        seed_grid(Path(scratch) / ".tockwork")
        with Server(Path(scratch), paths=()) as server, chromium() as browser, tab(browser) as page:
            visit = sign_in(page, server.client.url, server.client.token)
            opened, counted = [], []
            for _ in range(LOADS):
                visit("/jobs/step-00/grid")
                last_cell = (
                    f".grid-column:nth-child({GRID_SLOTS + 1}) .cell:nth-child({GRID_JOBS + 1})"
                )
                opened.append(page.evaluate(TIME_UNTIL_PAINTED, [last_cell]))
                counted.append(page.evaluate(TIME_UNTIL_PAINTED, [".grid:not(:has(.unread))"]))
    size = f"{GRID_SLOTS} slots by {GRID_JOBS} jobs, one slot with a fan-out of {FAN_OUT:,}"
    yield Row(
        f"Console, Pipeline runs: {size}",
        median(opened),
        " ms",
        f"slowest {max(opened):.0f} ms; the fan-out's cell is counted by {median(counted):.0f} ms",
        must=1000,
    )


def measure(folder: Path) -> Iterator[Row]:
    with Server(folder, paths=()) as server, chromium() as browser, tab(browser) as page:
        visit = sign_in(page, server.client.url, server.client.token)
        run = next(iter(server.client.runs("job-05000", status="succeeded", limit=1)))["id"]
        views = {
            "Jobs": ("/jobs", [".jobs tr:nth-child(50) .strip"]),
            "Jobs, searched": ("/jobs?search=09799", [".jobs .strip"]),
            "Jobs, by tag": ("/jobs?tag=team-24", [".jobs tr:nth-child(50) .strip"]),
            "Job": ("/jobs/job-05000", [".chart-bars a", ".runs td", ".next-runs"]),
            "Editor": ("/jobs/job-05000/edit", [".cron-values", ".next-runs"]),
            "Runs": ("/runs", [".runs tr:nth-child(50)"]),
            "Run": (f"/runs/{run}", ["[aria-label=Output] pre", "[aria-label=Log] .card-note"]),
            "Graph": ("/graph", [f".node:nth-of-type({PIPELINE})"]),
            "Timeline": ("/timeline", [".lane:nth-child(50) path"]),
        }
        for name, (path, selectors) in views.items():
            times = []
            for _ in range(LOADS):
                visit(path)
                times.append(page.evaluate(TIME_UNTIL_PAINTED, selectors))
            yield Row(
                f"Console, {name}: from opening its address to its data on screen",
                median(times),
                " ms",
                f"median of {LOADS}, nothing cached in the browser; slowest {max(times):.0f} ms",
                must=1000,
            )

        visit("/graph")
        page.locator(".node").first.wait_for()
        yield drag_row(page, "as it opens")
        page.keyboard.press("f")
        yield drag_row(page, "all in sight")


def drag_row(page: Page, zoom: str) -> Row:
    node = page.locator("[data-name=stage-000]")
    x, y = middle(node)
    page.mouse.move(x, y)
    page.mouse.down()
    page.evaluate(RECORD_FRAMES)
    for step in range(1, DRAG_STEPS + 1):
        page.mouse.move(x + step, y + 100 * math.sin(step / 20))
    times = sorted(set(page.evaluate("frameTimes")))
    page.mouse.up()
    assert abs(middle(node)[0] - x - DRAG_STEPS) < 2, "the node did not follow the pointer"
    gaps = [later - earlier for earlier, later in pairwise(times)]
    return Row(
        f"Console, dragging a job in a graph of {PIPELINE}, {zoom}: p95 time between frames",
        percentile(gaps, 0.95),
        " ms",
        f"{1000 * len(gaps) / sum(gaps):.0f} frames a second; longest {max(gaps):.0f} ms",
        must=2 * FRAME_MS + 1,
        aim=FRAME_MS + 1,
    )
