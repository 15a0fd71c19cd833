"""The tick function: the engine's tick, spread over threads and further invocations."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import msgspec
from aws_lambda_powertools.metrics import EphemeralMetrics, MetricUnit

from tockwork.backends.aws.clients import THREADS
from tockwork.engine.commands import tick
from tockwork.engine.commands.tick import Page, Window
from tockwork.engine.core import Engine
from tockwork.engine.records import LANES
from tockwork.engine.rules import clock
from tockwork.errors import Unavailable
from tockwork.worker import tasks

logger = logging.getLogger(__name__)


class Share(msgspec.Struct):
    """The part of a tick that one invocation plans."""

    window: Window
    pages: list[Page]


@dataclass
class Ticker:
    engine: Engine
    invoke: Callable[[dict[str, Any]], object]
    """Handles an event in another invocation, and waits for it. Raises Unavailable."""
    page_size: int = 250
    pages_per_share: int = len(LANES)
    """Enough for a page of each lane, so that a small tick is one share."""
    stack: str = "tockwork"

    def handle(self, event: dict[str, Any], context: object = None) -> None:
        if "share" in event:
            self._plan(msgspec.convert(event["share"], Share))
            return
        window = tick.begin(self.engine)
        shares = self._shares(window)
        complete = True
        while some := list(islice(shares, THREADS)):
            attend = self._delegate if len(some) > 1 else self._try_here
            complete &= all(self.engine.each(attend, some))
        if not complete:
            # The next tick then covers this one's stretch of time again.
            raise Unavailable("some of what is due could not be planned")
        if clock.missed_lately(tick.finish(self.engine, window), window.now):
            metrics = EphemeralMetrics(namespace="Tockwork", service=self.stack)
            metrics.add_metric("Missed", MetricUnit.Count, 1)
            metrics.flush_metrics()
        tasks.call_heartbeat(self.engine)

    def _shares(self, window: Window) -> Iterator[Share]:
        # Each reading asks every shard, so it takes enough for all the shares that go out together.
        size = self.page_size
        readings = tick.pages(self.engine, window, size * self.pages_per_share * THREADS)
        pages = (
            Page(lane, entries[start : start + size])
            for lane, entries in readings
            for start in range(0, len(entries), size)
        )
        while some := list(islice(pages, self.pages_per_share)):
            yield Share(window, some)

    def _delegate(self, share: Share) -> bool:
        try:
            self.invoke({"share": msgspec.to_builtins(share)})
        except Unavailable as error:
            # Such as on an account whose concurrency the workers have used up.
            logger.warning("planning a share here instead: %s", error)
            return self._try_here(share)
        return True

    def _try_here(self, share: Share) -> bool:
        try:
            self._plan(share)
        except Exception:
            logger.exception("could not plan a share")
            return False
        return True

    def _plan(self, share: Share) -> None:
        self.engine.each(lambda page: tick.plan(self.engine, share.window, page), share.pages)
