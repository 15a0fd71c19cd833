"""A run's log: its head and its tail, however much is written."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from tockwork.actions.attempt import step_record
from tockwork.limits import LOG_BYTES
from tockwork.worker.masking import Masker, aside_if_long

SAVE_EVERY = 1.5
"""Seconds between saves of the log of a run in progress."""
_SLOWING = 1.1
"""Where saves cost money, each waits this much longer than the one before."""

_GAP = b"\n[... the middle of this log was left out: it was longer than 1 MB ...]\n"
_HALF = (LOG_BYTES - len(_GAP)) // 2

logger = logging.getLogger(__name__)


class Log:
    """Keeps raw bytes and masks them on reading, so a secret may arrive in any number of pieces."""

    def __init__(
        self, save: Callable[[str], None], masker: Callable[[], Masker], slowest: float = 0
    ) -> None:
        self._every, self._slowest = SAVE_EVERY, max(slowest, SAVE_EVERY)
        self._save = save
        self._masker = masker
        self._data = bytearray()
        self._cut = False
        self._timer: asyncio.TimerHandle | None = None
        self._saving: asyncio.Future[None] | None = None
        self._closed = False

    def restore(self, text: str) -> None:
        """Begins with what earlier segments of the run wrote, which is already saved."""
        self._data[:0] = text.encode(errors="replace")

    def write(self, chunk: bytes) -> None:
        if self._closed:
            return
        self._data += chunk
        # Trimming seldom keeps a flood from moving the whole tail for each chunk.
        if len(self._data) > 2 * LOG_BYTES:
            del self._data[_HALF:-_HALF]
            self._cut = True
        if self._timer is None:
            self._save_later()

    async def close(self, *, cut_end: bool) -> str:
        """The final text. No save is under way afterwards, so none can overwrite it."""
        self.abandon()
        if self._saving is not None:
            await self._saving
        render = partial(_render, bytes(self._data), self._cut, self._masker(), cut_end)
        return await aside_if_long(len(self._data), render)

    def abandon(self) -> None:
        self._closed = True
        if self._timer is not None:
            self._timer.cancel()

    def _save_later(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(self._every, self._start_saving)

    def _start_saving(self) -> None:
        if self._saving is not None and not self._saving.done():
            self._save_later()
            return
        self._timer, self._every = None, min(self._every * _SLOWING, self._slowest)
        self._saving = asyncio.get_running_loop().run_in_executor(
            None, self._save_now, bytes(self._data), self._cut, self._masker()
        )

    def _save_now(self, data: bytes, cut: bool, masker: Masker) -> None:
        try:
            self._save(_render(data, cut, masker, cut_end=True))
        except Exception as error:
            # The whole log is handed over with the outcome, so the run need not suffer.
            logger.warning("Could not save the log of a run in progress: %s", error)


@contextmanager
def shown_if_slow(save: Callable[[str, str], None], run_id: str, step: int) -> Iterator[None]:
    """Lets readers see which step a run is at. A quick step costs no write."""
    loop = asyncio.get_running_loop()

    def save_now() -> None:
        try:
            save(step_record(run_id), str(step))
        except Exception as error:
            logger.warning("Could not save the step of a run in progress: %s", error)

    timer = loop.call_later(SAVE_EVERY, loop.run_in_executor, None, save_now)
    try:
        yield
    finally:
        timer.cancel()


def _render(data: bytes, cut: bool, masker: Masker, cut_end: bool) -> str:
    if cut:
        head = masker.data(data[:_HALF], cut_end=True)
        tail = masker.data(data[_HALF:], cut_start=True, cut_end=cut_end)
        return _join(_valid(head), _valid(tail))
    data = _valid(masker.data(data, cut_end=cut_end))
    return data.decode() if len(data) <= LOG_BYTES else _join(data, data)


def _valid(data: bytes) -> bytes:
    return data.decode(errors="replace").encode()


def _join(head: bytes, tail: bytes) -> str:
    return (head[:_HALF] + _GAP + tail[-_HALF:]).decode(errors="ignore")
