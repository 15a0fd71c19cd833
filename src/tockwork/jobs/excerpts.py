"""Cuts a large job file down to the jobs that an edit has touched, by indentation alone.

Loading the excerpt gives those jobs as loading the whole file would, unless it is refused or gives
other names than the old excerpt does.
"""

import re

_FIRST_JOB = re.compile(
    r'^(?:jobs:| *"jobs": *\{)[ \t]*(?:#.*)?\r?\n(?:[ \t]*(?:#.*)?\r?\n)*( +)[^\s#]', re.M
)
_LINK = re.compile(r"([&*])([\w-]+)")
_OTHER_LINE_BREAK = re.compile("\r(?!\n)|[\x85\u2028\u2029]")
_HANDLER_OR_MERGE = re.compile(r"onFailure|<<|\*[\w-]")
_PIECE = 16_384


def excerpts(old: str, new: str) -> tuple[str, str] | None:
    """Each text with only the jobs in which they differ, and a neighbour on either side, whose
    absence would hide a missing comma or quote. None if the edit may reach beyond those jobs."""
    if (first := _FIRST_JOB.search(old)) is None:
        return None
    begin, indent = first.start(1), len(first[1])
    outside = re.compile(rf"\n(?!{first[1]}) *[^\s#]").search(old, begin)
    end = outside.start() + 1 if outside else len(old)
    changed_from, changed_to = _difference(old, new)
    if not begin + indent < changed_from <= changed_to <= end:
        return None

    job = re.compile(rf"^ {{{indent}}}[^\s#\]}},-]", re.M)
    start, stop = changed_from, changed_to
    for _ in range(2):
        start = _last_before(job, old, begin, start)
        following = job.search(old, stop + 1, end)
        stop = following.start() if following else end
    before, after = old[start:stop], new[start : stop + len(new) - len(old)]
    head, tail = old[:begin], old[end:]
    kept = head + before + after + tail
    for sign, name in set(_LINK.findall(kept)):
        # Jobs that are left out may use an anchor above them, unless it is in one that is kept.
        is_local = f"&{name}" in before or f"&{name}" in after
        partner = f"&{name}" if sign == "*" else f"*{name}" if is_local else None
        if partner and (old.find(partner, begin, start) >= 0 or old.find(partner, stop, end) >= 0):
            return None
    # Whether a job inherits its handler depends on all the others.
    lines = set(before.splitlines()) ^ set(after.splitlines())
    if "onFailure" in head + tail and any(map(_HANDLER_OR_MERGE.search, lines)):
        return None
    if _OTHER_LINE_BREAK.search(kept):
        return None
    return head + before + tail, head + after + tail


def _last_before(job: re.Pattern[str], text: str, begin: int, position: int) -> int:
    while position > begin:
        position = text.rfind("\n", 0, position - 1) + 1
        if job.match(text, position):
            break
    return position


def _difference(old: str, new: str) -> tuple[int, int]:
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
