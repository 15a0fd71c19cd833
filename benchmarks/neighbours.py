"""One job against the others: under each load, how late is a Python job in the same folder that
runs every second, and how much memory do all of Tockwork's processes take?"""

import json
import resource
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil

from benchmarks.harness import TASKS, python, seconds
from benchmarks.rows import Row
from testbed.server import Server
from testbed.waiting import eventually
from tockwork.limits import MB
from tockwork.worker.machine import Machine

WATCHED_SECONDS = 10
LEAST_FREE = 1 / 5
"""Of the machine's memory. A server that leaves less is killed."""

FILES = {
    "bystander.py": "import time\n"
    "def main(ctx): return time.time() - ctx.scheduled_for.timestamp()",
    "tasks.py": TASKS
    + """
def hold(ctx):
    time.sleep(30)

def compute(ctx):
    end = time.process_time() + 0.15
    while time.process_time() < end:
        pass

def fail(ctx):
    raise ValueError
""",
    "slow_import.py": "import time\nwhile time.process_time() < 1.5: pass\ndef main(ctx): pass",
    "large.py": "import time, boto3\ndef main(ctx): time.sleep(30)",
}
BYSTANDER = {
    "schedule": {"kind": "interval", "every": "1s"},
    "action": {"kind": "python", "call": "bystander:main"},
}
COSTLY = "range(70000) | map('string') | map('upper') | map('int') | sum > 0"


@dataclass
class Scene:
    server: Server
    hanging_url: str
    scale: float
    stack: ExitStack

    def count(self, full: int) -> int:
        return max(1, round(full * self.scale))

    def together(self, count: int, job: dict[str, Any], folders: int = 0) -> None:
        """So many jobs, due in the same second; or so many in each of several folders."""
        due = int(time.time()) + 4
        job = job | {
            "schedule": {"kind": "once", "at": datetime.fromtimestamp(due, UTC).isoformat()}
        }
        root = self.server.folder
        places = [root / f"f{n}" for n in range(self.count(folders))] if folders else [root]
        for number, place in enumerate(places):
            place.mkdir(exist_ok=True)
            if folders:
                (place / "tasks.py").write_text(TASKS)
            names = (f"load-{number}-{n}" for n in range(count if folders else self.count(count)))
            (place / "load.json").write_text(json.dumps({"jobs": dict.fromkeys(names, job)}))
        self.server.client.apply(*(place / "load.json" for place in places))
        time.sleep(max(0, due - time.time()))

    def for_each(self, count: int, job: dict[str, Any]) -> None:
        client = self.server.client
        client.save("list", {"action": {"kind": "value", "value": "{{ $input }}"}})
        each = {"kind": "afterParent", "parent": "list", "forEach": "$parent"}
        client.save("load", job | {"schedule": each})
        client.run("list", list(range(self.count(count))))

    def connect(self, url: str, first_bytes: bytes) -> None:
        with suppress(OSError):  # The server may turn it away.
            address = "127.0.0.1", urlsplit(url).port or 80
            self.stack.enter_context(socket.create_connection(address, 1)).sendall(first_bytes)

    def hook(self, **fields: str) -> str:
        job = {"trigger": {"kind": "webhook", **fields}, "action": python("nothing")}
        self.server.client.save("hook", job)
        return self.server.client.hook("hook")["url"]


def shell(command: str, **fields: str) -> dict[str, Any]:
    return {"action": {"kind": "shell", "command": command}, **fields}


def calling(call: str, **fields: str) -> dict[str, Any]:
    return {"action": {"kind": "python", "call": call}, **fields}


def post_head(target: str, length: int) -> bytes:
    head = f"POST {target} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {length}\r\n\r\n".encode()


def costly_hooks(scene: Scene) -> None:
    url = scene.hook(when=COSTLY)
    for _ in range(scene.count(16)):
        scene.connect(url, post_head("/" + url.split("/", 3)[3], 2) + b"{}")


def silent_connections(scene: Scene) -> None:
    url = scene.hook()
    for number in range(scene.count(2000)):
        scene.connect(url, post_head("/hooks/hook", MB) + b"x" * 50_000 if number % 2 else b"")


def few_descriptors(scene: Scene) -> None:
    scene.together(300, shell("sleep 2"))


LOADS: dict[str, Callable[[Scene], None]] = {
    "1,500 `http` runs that hang": lambda scene: scene.for_each(
        1500, {"action": {"kind": "http", "url": scene.hanging_url}}
    ),
    "2,000 notices that hang": lambda scene: scene.for_each(
        2000, calling("tasks:fail") | {"notify": {"to": [scene.hanging_url]}}
    ),
    "300 imports of 1.5 s": lambda scene: scene.together(300, calling("slow_import:main")),
    "300 Python jobs of 30 s": lambda scene: scene.together(300, calling("tasks:hold")),
    "16 webhooks with a costly `when`": costly_hooks,
    "20 runs of a costly expression": lambda scene: scene.together(
        20, {"action": {"kind": "value", "value": f"{{{{ {COSTLY} }}}}"}}
    ),
    "200 jobs that compute for 0.15 s": lambda scene: scene.together(
        200, calling("tasks:compute", timeout="5s")
    ),
    "3,000 of `true`": lambda scene: scene.together(3000, shell("true", timeout="1s")),
    "300 boto3 jobs": lambda scene: scene.together(300, calling("large:main")),
    "20 jobs in each of 200 folders": lambda scene: scene.together(
        20, calling("tasks:nothing"), folders=200
    ),
    "500 of `sleep 30`": lambda scene: scene.together(500, shell("sleep 30")),
    "300 of `sleep 2` with 1,024 descriptors": few_descriptors,
    "2,000 silent connections": silent_connections,
}


@contextmanager
def guarded(server: Server) -> Iterator[None]:
    """The limits that are measured here may be broken, and the machine has to survive that."""
    size, over, killed = Machine().memory, threading.Event(), threading.Event()
    before = psutil.virtual_memory().available

    def watch() -> None:
        while not over.wait(0.1):
            free = psutil.virtual_memory().available
            # In a container, `free` is the host's.
            if min(free, size - (before - free)) < LEAST_FREE * size:
                killed.set()
                server.process.kill()
                return

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        over.set()
        if killed.is_set():
            raise MemoryError("the server was killed, as the machine was running out of memory")


@contextmanager
def staged(scale: float, descriptors: int | None = None) -> Iterator[Scene]:
    """A server whose bystander has run a few times."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for name, source in FILES.items():
            (folder / name).write_text(source)
        server = Server(folder, paths=())
        if descriptors:
            server.command[:0] = ["sh", "-c", f'ulimit -n {descriptors}; exec "$@"', "sh"]
        hanging = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=4096))
        stack.enter_context(server)
        stack.enter_context(guarded(server))
        server.client.save("bystander", BYSTANDER)
        eventually(lambda: len(server.runs("bystander", "succeeded")) >= 2)
        yield Scene(server, f"http://127.0.0.1:{hanging.getsockname()[1]}/", scale, stack)


def memory(server: Server, but: tuple[str, ...] = ()) -> int:
    """A page that several processes share counts once."""
    root, total = psutil.Process(server.process.pid), 0
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.Error):
            if process.name() not in but:
                total += process.memory_full_info().pss
    return total


def under(name: str, scale: float, watched: float) -> Iterator[Row]:
    with staged(scale, 1024 if LOADS[name] is few_descriptors else None) as scene:
        server, began = scene.server, time.time()
        LOADS[name](scene)
        end, peak = time.time() + watched, 0
        while time.time() < end:
            peak = max(peak, memory(server))
            time.sleep(1)
        runs = {seconds(run["scheduledFor"]): run for run in server.runs("bystander", "succeeded")}
        # A slot that has not run yet is at least as late as it is old.
        slots = [min(runs) + n for n in range(int(end - min(runs)))]
        late = [
            runs[at]["output"] if at in runs else time.time() - at for at in slots if at > began
        ]
        timed_out = len(server.runs(status="timedOut"))
    detail = f"the worst of {len(late)} runs"
    yield Row(f"Under {name}: the bystander's lateness", max(late), " s", detail, must=0.25)
    share = 100 * peak / Machine().memory
    yield Row(f"Under {name}: peak memory", share, "%", f"{peak / MB:,.0f} MB", must=50)
    if timed_out:
        yield Row(f"Under {name}: runs that timed out", timed_out, "", must=0)


def waiting_commands(scale: float) -> Row:
    with staged(scale) as scene:
        server, count = scene.server, scene.count(500)
        server.client.save("first", shell("true"))
        server.finish("first")
        before = memory(server)
        scene.for_each(500, shell("sleep 30"))
        eventually(lambda: len(server.runs("load", "running")) == count)
        time.sleep(1)
        each = (memory(server, but=("sleep", "sh", "bash", "dash")) - before) / count / MB
    return Row(f"{count} waiting commands: memory for each, beyond its own", each, " MB", must=0.3)


def rows(scale: float = 1, watched: float = WATCHED_SECONDS) -> Iterator[Row]:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(8192, hard), hard))
    for name in LOADS:
        yield from under(name, scale, watched)
    yield waiting_commands(scale)
