"""The local back end on its real files, with the server's loop replaced by the test's clock."""

from unittest import mock

from tests.scenarios.backend import Backend
from tockwork import Client
from tockwork.api import backend as api
from tockwork.api.app import Api
from tockwork.api.messages import Request
from tockwork.backends.local.files import FileBlobs, FileSecrets
from tockwork.backends.local.loop import LOOK_AHEAD
from tockwork.backends.local.state import StateFolder
from tockwork.backends.local.store import SqliteStore
from tockwork.backends.local.timer_queue import TimerQueue
from tockwork.engine import payloads
from tockwork.engine.commands import dispatch, recovery, settle, tick
from tockwork.engine.core import Engine
from tockwork.engine.ids import id_of
from tockwork.engine.records import LANES
from tockwork.schedule.instants import NEVER, SECOND
from tockwork.worker import tasks
from tockwork.worker.executor import Executor

TICK = 15 * SECOND


class LocalBackend(Backend):
    kind = "local"

    def __init__(self, folder, service=None):
        super().__init__(folder, service)
        (folder / "state").mkdir()
        self._state = StateFolder(folder / "state")
        self._secrets = FileSecrets(self._state.secrets)
        self._tasks = []
        self.executor = Executor(self._secrets, save_log=self._save_log, now=lambda: self.now)
        with mock.patch("tockwork.client.LocalConnection") as connection:
            connection.return_value.send = self._answer
            self.client = Client(state=self._state.path)
        self._start()

    def send(self, method, target, headers, body):
        answer = self._answer(method, target, headers, body)
        return answer.status, answer.media_type, answer.body

    def stored(self):
        """Every byte in the state folder, but for the secrets' own file."""
        files = [one for one in self._state.path.rglob("*") if one.is_file()]
        return b"\n".join(one.read_bytes() for one in files if one != self._state.secrets)

    def close(self):
        super().close()
        self._engine.store.close()

    def _start(self):
        store, blobs = SqliteStore(self._state.database), FileBlobs(self._state.blobs)
        engine = self._engine = Engine(store, blobs, TimerQueue(), lambda: self.now, LOOK_AHEAD)
        secrets = self._secrets
        self._api = Api(
            api.Backend(
                engine=engine,
                secrets=secrets,
                url=lambda: "http://127.0.0.1:8625",
                send=lambda to, message: tasks.send(engine, to, message, secrets, None),
                poll=lambda name: tasks.try_poll(engine, name, secrets),
                folder=str(self.folder),
            )
        )
        recovery.recover(engine)
        self._clock_jumped()

    def _clock_jumped(self):
        tick.tick(self._engine, afresh=True)
        self._next_tick = self.now + TICK

    def _come_back(self):
        self._engine.store.close()
        self._start()

    def _answer(self, method, target, headers, body):
        path, _, query = target.partition("?")
        headers = {name.lower(): value for name, value in headers.items()}
        return self._api.answer(Request(method, path, query, headers, body))

    def _step(self):
        if self.now >= self._next_tick:
            tick.tick(self._engine)
            self._next_tick = self.now + TICK
            return True
        # As in the server, all that is due is claimed before any action begins.
        hints = list(iter(lambda: self._engine.queue.take(self.now), None))
        for hint in hints * (1 + self.delivers_twice):
            self._dispatch(hint)
        return bool(hints)

    def _dispatch(self, hint):
        if id_of(hint.key) in self._executing:
            for run_id in settle.asked_to_stop(self._engine, [hint.key]):
                self.executor.stop(run_id, "cancelled")
        elif hint.at and (work := dispatch.dispatch(self._engine, hint)):
            if isinstance(work, settle.Claim):
                self._tasks.append(self._loop.create_task(self._work(work)))
            else:
                tasks.perform(self._engine, work, self._secrets, None)

    async def _work(self, claim):
        settle.settle(self._engine, claim, await self._execute(claim.attempt))

    def _is_busy(self):
        for task in [task for task in self._tasks if task.done()]:
            self._tasks.remove(task)
            if not task.cancelled():
                task.result()
        return len(self._tasks) > len(self._held())

    def _next_event(self):
        """Ticks that would find nothing are left out."""
        store, first = self._engine.store, self._engine.queue.first()
        due = min(
            (one.at for lane in LANES for one in store.due(lane, NEVER, limit=1)), default=NEVER
        )
        return min(first.at if first else NEVER, max(self._next_tick, due - LOOK_AHEAD))

    def _save_log(self, run_id, text):
        self._engine.blobs.put(payloads.live_log(run_id), text.encode())
