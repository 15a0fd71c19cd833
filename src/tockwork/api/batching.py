"""Lets the webhook calls that arrive together share one wait for the disk."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager

from tockwork import limits
from tockwork.api.errors import response_for
from tockwork.api.messages import Request, Response
from tockwork.errors import TockworkError

Batch = Callable[[], AbstractContextManager[object]]
"""`Store.batch`: what is committed inside it is durable on leaving."""

# The store is locked for the length of a batch, and due runs wait for it.
SMALL_BODY = 16 * limits.KB
_MOST_CALLS = 32


class Batches:
    """No call waits for company: a batch is whatever arrived while the last was being stored."""

    def __init__(self, answer: Callable[[Request], Response], batch: Batch) -> None:
        self._answer = answer
        self._batch = batch
        self._thread = ThreadPoolExecutor(1, "hooks")
        self._waiting: list[tuple[Request, asyncio.Future[Response]]] = []
        self._storing: asyncio.Task[None] | None = None

    async def answer(self, request: Request) -> Response:
        answered = asyncio.get_running_loop().create_future()
        self._waiting.append((request, answered))
        if self._storing is None or self._storing.done():
            self._storing = asyncio.create_task(self._store_waiting())
        response: Response = await answered
        return response

    async def _store_waiting(self) -> None:
        loop = asyncio.get_running_loop()
        while calls := self._waiting[:_MOST_CALLS]:
            del self._waiting[:_MOST_CALLS]
            requests = [request for request, _ in calls]
            responses = await loop.run_in_executor(self._thread, self._store, requests)
            for (_, answered), response in zip(calls, responses, strict=True):
                if not answered.cancelled():
                    answered.set_result(response)

    def _store(self, requests: list[Request]) -> list[Response]:
        try:
            with self._batch():
                return list(map(self._answer, requests))
        except TockworkError as error:
            # Nothing in the batch became durable, so none of it may be acknowledged.
            return [response_for(error)] * len(requests)
