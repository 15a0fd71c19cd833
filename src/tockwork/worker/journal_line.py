"""A claim's line in the claim journal, and the records of outcomes beside it."""

import struct
from binascii import crc32
from mmap import mmap

import msgspec
from msgspec import Struct

STRUCK_OUT = ord("-")
SPACE_BYTES = 256
"""Of each line's space for a record."""

_HEADER = struct.Struct("=II")
"""A record's length and checksum. Its writer may be killed half way."""
_encode = msgspec.msgpack.Encoder().encode


class JournalLine(Struct, gc=False):
    """Calling it strikes it out. So can any process that has mapped the journal and knows `at`."""

    journal: mmap
    at: int
    space_at: int
    """Where a child notes the call's output, if it goes on before the server has heard of that."""
    token: str
    withdrawn: bool = False
    """It is sure never to begin, which stays known when the line has gone to another claim."""

    def __call__(self) -> None:
        self.journal[self.at] = STRUCK_OUT


def is_unbegun(begin: object) -> bool:
    """False if that is not known, as when the line has since gone to another claim."""
    if not isinstance(begin, JournalLine):
        return False
    return (
        begin.withdrawn
        or begin.journal[begin.at : begin.at + len(begin.token)] == begin.token.encode()
    )


def write_record(journal: mmap, at: int, below: int, values: tuple[object, ...]) -> int:
    """Gives where the record ends, which is `at` if it does not fit."""
    body = _encode(values)
    if (end := at + _HEADER.size + len(body)) > below:
        return at
    journal[at:end] = _HEADER.pack(len(body), crc32(body)) + body
    return end


def read_record(journal: bytes, at: int) -> tuple[bytes, int] | None:
    """Its MessagePack and where it ends, if a whole one is there."""
    if (start := at + _HEADER.size) > len(journal):
        return None
    length, checksum = _HEADER.unpack_from(journal, at)
    body = journal[start : start + length]
    return (body, start + length) if length and crc32(body) == checksum else None
