"""`/healthz` and `/metrics`, which a local server answers beside the API."""

from tockwork.api.app import Api, forbidden
from tockwork.api.backend import Backend
from tockwork.api.errors import error_response, response_for
from tockwork.api.messages import HEALTH, METRICS, TEXT, Request, Response
from tockwork.api.routing import READ
from tockwork.backends.local.metrics import MEDIA_TYPE, Metrics
from tockwork.engine.records import TICK_KEY, Tick
from tockwork.errors import TockworkError
from tockwork.schedule.instants import MINUTE

_SILENT_FOR = 3 * MINUTE
_NO_RUN_STARTS = ("storage", "state", "stopping")
"""The signals that mean down. A restart would not cure a refused edit or an unsent notice."""


class Monitoring:
    def __init__(self, backend: Backend, metrics: Metrics) -> None:
        self._backend, self._metrics, self._api = backend, metrics, Api(backend)
        self._started_at = backend.engine.now()

    def answer(self, request: Request) -> Response:
        if request.path not in (HEALTH, METRICS):
            return self._api.answer(request)
        if request.method not in ("GET", "HEAD"):
            return error_response(405, "this address takes GET", {"allow": "GET, HEAD"})
        if request.path == HEALTH:
            return Response(200, b"up\n", TEXT) if self._is_up() else Response(503, b"down\n", TEXT)
        return forbidden(request, READ) or self._scrape()

    def _is_up(self) -> bool:
        engine = self._backend.engine
        try:
            tick = engine.read(Tick, TICK_KEY)
        except TockworkError:
            return False
        silence = engine.now() - max(tick.ticked_at if tick else 0, self._started_at)
        bad = (signal["name"] for signal in self._backend.signals() if not signal["well"])
        return silence < _SILENT_FOR and not any(name in _NO_RUN_STARTS for name in bad)

    def _scrape(self) -> Response:
        from tockwork.api.overview import get_status

        try:
            healthy = get_status(self._backend)["well"]
            text = self._metrics.text(self._backend.engine, healthy=healthy)
        except TockworkError as error:
            return response_for(error)
        return Response(200, text, MEDIA_TYPE)
