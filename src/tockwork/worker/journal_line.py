"""A claim's line in the claim journal."""

from mmap import mmap

from msgspec import Struct

STRUCK_OUT = ord("-")


class JournalLine(Struct, gc=False):
    """Calling it strikes it out. So can any process that has mapped the journal and knows `at`."""

    journal: mmap
    at: int
    token: str

    def __call__(self) -> None:
        self.journal[self.at] = STRUCK_OUT


def is_unbegun(begin: object) -> bool:
    """False if that is not known, as when the line has since gone to another claim."""
    if not isinstance(begin, JournalLine):
        return False
    return begin.journal[begin.at : begin.at + len(begin.token)] == begin.token.encode()
