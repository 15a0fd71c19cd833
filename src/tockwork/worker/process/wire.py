"""What the server, the fork server and the children say to each other."""

import signal
import struct
from enum import IntEnum

import msgspec
from msgspec import Struct


class Order(IntEnum):
    """From the server to the fork server, with the number of a child."""

    FORK = 1
    INTERRUPT = 2
    """Raises an exception in a child's function, and sends SIGTERM to all that it started."""
    KILL = 3
    KILL_LEFTOVERS = 4
    """Kills what children that have ended left running."""
    GRACE = 5
    """Says how long a child has to tidy up, should the server die."""


INTERRUPTION = signal.SIGUSR2
ORDER = struct.Struct("=iid")
"""An order, a child's number and, for GRACE, seconds."""
EXIT = struct.Struct("=ii")
"""From the fork server: a child's number and its exit code, negative for a signal."""
NOT_FORKED = 1000
"""Stands for an exit code when the system refused to start the child."""
Line = tuple[int, int, str]
"""The `at`, `space_at` and `token` of a JournalLine."""


class Packet(Struct, tag=True, array_like=True, gc=False):
    pass


class Enter(Packet):
    """A child's first packet: the function that it will serve for all its life."""

    folder: str
    module: str
    function: str
    preload: bool
    once: bool
    most_noted: int
    """The most bytes of output that it may note in the claim journal."""


class Probe(Packet):
    """Asks an idle child for a `Verdict`."""


class Call(Struct, array_like=True, gc=False):
    target: str
    arguments: bytes
    job: str
    run_id: str
    attempt: int
    scheduled_for: int
    data: dict[str, str]
    parent_hash: int | None = None
    """In place of the parent's output, which the child asks for unless its last call had that."""
    grace: int = 0
    """In milliseconds."""
    signature: str = ""
    journal_line: Line | None = None
    """A call that has none is sent by itself."""


class Calls(Packet):
    """The first is made at once. The others are prefetched."""

    calls: list[Call]


class Secret(Packet):
    value: str | None
    refusal: str | None = None


class Parent(Packet):
    output: str


class Started(Packet):
    pid: int


class Outdated(Packet):
    """In the place of `Done`: nothing was called, as a file that the import read has changed."""


class Verdict(Packet):
    needs_exit: bool


class WantSecret(Packet):
    name: str


class WantParent(Packet):
    pass


class Done(Packet):
    output: bytes = b"null"
    error: str | None = None
    reusable: bool = True
    """If not, the child goes on to exit."""
    seconds: float = 0
    """The processor time that the call took."""
    waited: bool = False
    """The call gave up its processor of its own accord, as for a sleep or a socket."""
    holds_back: bool = False
    """Its module has registered an exit function, which may have this run's work to deliver."""
    left: tuple[int, ...] = ()
    """The subprocesses that were running when the function returned."""
    goes_on: bool = False
    """The child now begins the next prefetched call. Otherwise it has dropped them all."""


ToChild = Enter | Probe | Calls | Secret | Parent
FromChild = Started | Outdated | Verdict | WantSecret | WantParent | Done

READ_BYTES = 64 * 1024
_LENGTH = struct.Struct("=I")
_encode = msgspec.msgpack.Encoder().encode
decode_to_child = msgspec.msgpack.Decoder(ToChild).decode
decode_from_child = msgspec.msgpack.Decoder(FromChild).decode


def frame(packet: Packet) -> bytes:
    body = _encode(packet)
    return _LENGTH.pack(len(body)) + body


def take_frame(buffer: bytearray) -> bytearray | None:
    """Removes and returns the first frame's body, or None while it is incomplete."""
    if len(buffer) < _LENGTH.size:
        return None
    end = _LENGTH.size + _LENGTH.unpack_from(buffer)[0]
    if len(buffer) < end:
        return None
    body = buffer[_LENGTH.size : end]
    del buffer[:end]
    return body
