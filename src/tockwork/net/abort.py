"""Ends a blocked request from another thread: when asked, or when its time is up."""

import socket
import threading
import time
from contextlib import suppress

from tockwork.net.addresses import NetError

_ROUND_SECONDS = 0.2


class Abort:
    """Pass one to `request`, and call it from any thread to end that request."""

    __slots__ = ("_lock", "_socket", "called", "deadline")

    def __init__(self) -> None:
        self.called = False
        self.deadline = 0.0
        self._socket: socket.socket | None = None
        self._lock = threading.Lock()

    def __call__(self) -> None:
        with self._lock:
            self.called = True
            if self._socket:
                # Closing would not wake a reader, and a TLS socket's own shutdown drops its keys.
                with suppress(OSError):
                    socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def hold(self, sock: socket.socket) -> float:
        """Makes `sock` the one to end, and returns the seconds that are left."""
        with self._lock:
            left = self.deadline - time.monotonic()
            if self.called or left <= 0:
                raise NetError("the request was stopped")
            self._socket = sock
        return left

    def release(self) -> bool:
        """False if the socket may have been ended. After this it never will be."""
        with self._lock:
            self._socket = None
            return not self.called


class Watchdog:
    """A socket's timeout starts again with every byte, so only this ends a very slow answer."""

    def __init__(self) -> None:
        self._watched: set[Abort] = set()
        self._lock = threading.Lock()
        self._awake = False

    def watch(self, abort: Abort) -> None:
        with self._lock:
            self._watched.add(abort)
            asleep, self._awake = not self._awake, True
        if asleep:
            threading.Thread(target=self._patrol, name="http-deadlines", daemon=True).start()

    def forget(self, abort: Abort) -> None:
        self._watched.discard(abort)

    def _patrol(self) -> None:
        while True:
            time.sleep(_ROUND_SECONDS)
            with self._lock:
                watched = self._watched.copy()
                if not watched:
                    self._awake = False
                    return
            now = time.monotonic()
            for abort in watched:
                if abort.deadline <= now:
                    abort()
