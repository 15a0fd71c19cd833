"""Cuts a large job file down to the jobs that an edit has touched, by indentation alone.

Loading the excerpt gives those jobs as loading the whole file would, unless it is refused or gives
other names than the old excerpt does.
"""

import re
from typing import NamedTuple

from tockwork.parsing.decoding import decode

_FIRST_JOB = re.compile(
    rb'^(?:jobs:| *"jobs": *\{)[ \t]*(?:#.*)?\r?\n(?:[ \t]*(?:#.*)?\r?\n)*( +)[^\s#]', re.M
)
_LINK = re.compile(rb"([&*])([\w-]+)")
_OTHER_LINE_BREAK = re.compile("\r(?!\n)|[\x85\u2028\u2029]")
_HANDLER_OR_MERGE = re.compile(rb"onFailure|<<|\*[\w-]")
_PIECE = 16_384


class Layout(NamedTuple):
    """A file's content, and the lines around its jobs, which an edit among those leaves alone."""

    content: bytes
    head: bytes
    indent: bytes
    tail: bytes


def layout_of(content: bytes) -> Layout | None:
    """None unless each job begins a line."""
    if (first := _FIRST_JOB.search(content)) is None:
        return None
    outside = re.compile(rb"\n(?!%b) *[^\s#]" % first[1]).search(content, first.start(1))
    tail = content[outside.start() + 1 :] if outside else b""
    return Layout(content, content[: first.start(1)], first[1], tail)


def excerpts(layout: Layout, new: bytes) -> tuple[str, str] | None:
    """The old and the new text with only the jobs in which they differ, and a neighbour on either
    side, whose absence would hide a missing comma or quote. None if the edit may reach further."""
    old, head, indent, tail = layout
    begin, end = len(head), len(old) - len(tail)
    start, stop = _difference(old, new)
    if not begin + len(indent) < start <= stop <= end:
        return None

    job = re.compile(rb"^%b[^\s#\]},-]" % indent, re.M)
    for _ in range(2):
        start = _last_before(job, old, begin, start)
        following = job.search(old, stop + 1, end)
        stop = following.start() if following else end
    before, after = old[start:stop], new[start : stop + len(new) - len(old)]
    for sign, name in set(_LINK.findall(head + before + after + tail)):
        # Jobs that are left out may use an anchor above them, unless it is in one that is kept.
        anchor, alias = b"&" + name, b"*" + name
        partner = anchor if sign == b"*" else alias if anchor in before + after else None
        if partner and (old.find(partner, begin, start) >= 0 or old.find(partner, stop, end) >= 0):
            return None
    # Whether a job inherits its handler depends on all the others.
    lines = set(before.splitlines()) ^ set(after.splitlines())
    if b"onFailure" in head + tail and any(map(_HANDLER_OR_MERGE.search, lines)):
        return None
    try:
        texts = decode(head + before + tail), decode(head + after + tail)
    except UnicodeDecodeError:
        return None
    return None if any(map(_OTHER_LINE_BREAK.search, texts)) else texts


def _last_before(job: re.Pattern[bytes], text: bytes, begin: int, position: int) -> int:
    while position > begin:
        position = text.rfind(b"\n", 0, position - 1) + 1
        if job.match(text, position):
            break
    return position


def _difference(old: bytes, new: bytes) -> tuple[int, int]:
    """The part of `old` that is replaced."""
    shorter, start, same_end = min(len(old), len(new)), 0, 0
    for size in (_PIECE, 128, 1):
        while start + size <= shorter and new.startswith(old[start : start + size], start):
            start += size
    for size in (_PIECE, 128, 1):
        while start + same_end + size <= shorter and new.endswith(
            old[len(old) - same_end - size : len(old) - same_end], 0, len(new) - same_end
        ):
            same_end += size
    return start, len(old) - same_end
