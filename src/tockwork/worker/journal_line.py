"""A claim's line in the claim journal."""

from mmap import mmap

from msgspec import Struct

STRUCK_OUT = ord("-")


class JournalLine(Struct, gc=False):
    """Calling it strikes it out. So can any process that has mapped the journal and knows `at`."""

    journal: mmap
    at: int

    def __call__(self) -> None:
        self.journal[self.at] = STRUCK_OUT
