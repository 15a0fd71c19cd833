"""The trace, sorted into the histories of jobs and of runs.

Every event has its place in the trace (`index`) and the clock's reading (`at`). One that a step of
the engine made also says where and when that step began.
"""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from math import inf

FAILURES = {"failed", "timedOut", "interrupted"}
UNFINISHED = {"queued", "running"}
MINUTE = 60_000
DAY = 24 * 60 * MINUTE

NEVER = {"index": inf, "began": inf, "at": inf, "beganAt": inf, "latest": inf}


def duration(text):
    return int(text.removesuffix("s")) * 1000


@dataclass
class Version:
    """A job from one write to the next. A deleted job has an empty definition."""

    write: dict
    job: dict
    active: bool = False
    saved_at: int = 0


@dataclass
class Span:
    """A stretch of versions that all have something, and the writes that began and ended it."""

    what: object
    versions: list
    closed: dict

    @property
    def opened(self):
        return self.versions[0].write


@dataclass
class Incarnation:
    name: str
    versions: list = field(default_factory=list)
    runs: list = field(default_factory=list)

    @property
    def deletion(self):
        return next((version.write for version in self.versions if not version.job), NEVER)

    def during(self, first, last=None):
        """The versions that a step may have read, or any step from one write to another."""
        start, end = first["began"], (last or first)["index"]
        earlier = [version for version in self.versions if version.write["index"] < start]
        return earlier[-1:] + [one for one in self.versions if start <= one.write["index"] <= end]

    def spans(self, having):
        """`having` gives the hashable things that a version has."""
        spans, open_spans = [], {}
        for version in self.versions:
            things = list(having(version))
            for what in [what for what in open_spans if what not in things]:
                open_spans.pop(what).closed = version.write
            for what in things:
                if what not in open_spans:
                    spans.append(open_spans.setdefault(what, Span(what, [], NEVER)))
                open_spans[what].versions.append(version)
        return spans


class Run:
    """`run["x"]` is a field of its record as last written, or None."""

    def __init__(self, incarnation, write, item):
        self.id, self.incarnation, self.attempt = item["id"], incarnation, item.get("attempt", 1)
        self.created, self.started, self.ended, self.rested = write, NEVER, NEVER, NEVER
        self.claimed = NEVER
        """Differs from `started` if a claim was taken back, for it had never begun."""
        self.states, self.data = [], {}

    def __getitem__(self, name):
        return self.states[-1][1].get(name)

    def state_at(self, index):
        return next((item for write, item in self.states[::-1] if write["index"] < index), {})

    @property
    def root(self):
        return self["root"] or self.id

    @property
    def lacked_a_list(self):
        """It only records a bad `forEach`. Rerunning it evaluates that again."""
        return self.started is NEVER and (self["error"] or "").startswith("forEach")

    @property
    def was_rerun_before_its_children(self):
        """A success that is replaced so soon leaves its children to the rerun."""
        marked = next((item for _, item in self.states if "rerunBy" in item), {})
        is_early = "dueAt" in marked and not marked.get("followed") and "retrigger" not in marked
        return is_early and self["status"] == "succeeded"

    def value(self, name):
        return json.loads(self.data.get(name) or "null")

    def add(self, write, item):
        self.states.append((write, item))
        if item["status"] == "running" and self.started is NEVER:
            self.started = write
            self.claimed = write if self.claimed is NEVER else self.claimed
        elif item["status"] == "queued":
            self.started = NEVER
        if item["status"] not in UNFINISHED:
            self.ended = write if self.ended is NEVER else self.ended
            if "dueAt" not in item and self.rested is NEVER:
                self.rested = write


class History:
    def __init__(self, trace):
        self.events = defaultdict(list)
        self.incarnations, self.runs, self.requests = {}, {}, {}
        self.writes = defaultdict(list)
        """By kind of record, other than jobs and runs: each write, and the item."""
        self.missing_blobs = []
        self.seen = Counter()
        self._blobs, self._names = {}, {}
        latest = 0
        for index, event in enumerate(trace):
            # `latest` differs from `at` only after the clock was set back.
            latest = max(latest, event["at"])
            event = event | {"index": index, "latest": latest}
            self.events[event["kind"]].append(event)
            self._take(event)
        self.end = self.events["end"][0]
        self.faulty = self.events["weather"][0]["faulty"]
        self.skew = self.events["weather"][0]["skew"]

    def request_of(self, write):
        return self.requests.get(write.get("step"), {"what": None})

    def lineage(self, run):
        """The run, and those above it, nearest first."""
        while run:
            yield run
            run = self.runs.get(run["parentRun"])

    def stopped_by_rerun(self, run):
        """By the request for one, or by its follow-up, which stops what the request left."""

        above = [run]
        for one in above:
            above += {*self._started_by(one)} - {*above}
        firsts = {one["firstRun"] or one.id for one in above}
        attempts = [one for one in self.runs.values() if (one["firstRun"] or one.id) in firsts]

        def was_replaced(index):
            return any("rerunBy" in one.state_at(index) for one in attempts)

        return any(
            self.request_of(write)["what"] == "rerun" or was_replaced(write["index"])
            for write, item in run.states
            if "replaced" in (item.get("reason"), item.get("stopReason"))
        )

    def _started_by(self, run):
        outputs = (run.value(name) for name in run.data if name.startswith("parents."))
        ids = [run["parentRun"], *(one["run"] for one in outputs if isinstance(one, dict))]
        return filter(None, map(self.runs.get, ids))

    def _take(self, event):
        match event["kind"]:
            case "request":
                self.requests[event["step"]] = event
            case "answer":
                self.requests[event["step"]]["answer"] = event["value"]
                self.requests[event["step"]]["answered"] = event["index"]
            case "blob":
                self._blobs[event["name"]] = event["text"]
                if event["text"] is None and any(event["name"] in n for n in self._names.values()):
                    self.missing_blobs.append(event["name"])
            case "expiry":
                self._names.pop(event["item"]["key"], None)
            case "write":
                for item in event["puts"]:
                    self._put(event, item)
                for item in event["deletes"]:
                    self._names.pop(item["key"], None)
                    if item["kind"] == "job":
                        self.incarnations[item["life"]].versions.append(Version(event, {}))

    def _put(self, write, item):
        if item["kind"] == "job":
            incarnation = self.incarnations.setdefault(item["life"], Incarnation(item["name"]))
            job = json.loads(item["definition"])
            active = job.get("enabled", True) and not item.get("paused")
            incarnation.versions.append(Version(write, job, active, item["updatedAt"]))
            return
        payloads = item.get("data") or {name: item.get(name) for name in ("cursor", "succeeded")}
        blobs = {name: one["blob"] for name, one in payloads.items() if isinstance(one, dict)}
        self._names.pop(item["key"], None)
        if blobs:
            self._names[item["key"]] = list(blobs.values())
            self.missing_blobs += [name for name in blobs.values() if not self._blobs.get(name)]
            self.seen["large payload"] += 1
        if item["kind"] != "run":
            self.writes[item["kind"]].append((write, item))
            return
        if (run := self.runs.get(item["id"])) is None:
            run = self.runs[item["id"]] = Run(self.incarnations[item["life"]], write, item)
            run.incarnation.runs.append(run)
        run.add(write, item)
        run.data = item.get("data", {}) | {
            name: self._blobs.get(one) for name, one in blobs.items()
        }
