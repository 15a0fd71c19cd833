"""Fills in a URL so that a value stays inside the part where its expression stands."""

import re
from typing import Literal
from urllib.parse import quote

from tockwork.actions.step import ActionFailed
from tockwork.expressions import Scope
from tockwork.expressions.syntax import HOLE, Expression, outline
from tockwork.expressions.template import Piece, pieces
from tockwork.net import check_url

Part = Literal["start", "user", "host", "port", "path", "query"]

_AUTHORITY = re.compile(r"(?:[^/?#]*://)?[^/?#]*")
_EXTENDS_HOST = re.compile(r"https?://[^/?#]*\.[a-z]+\0+(?![^/?#:])", re.IGNORECASE)
_NEEDS_SLASH = "put a / between the URL's host and the expression, which could change the host"
_LABELS = re.compile(r"[\w.-]+")
_HOST_AND_PORT = re.compile(r"([\w.-]+|\[[0-9A-Fa-f:.]+\])(:[0-9]+)?")
_PORT = re.compile(r"[0-9]+")


def check(template: str) -> None:
    """Raises ValueError."""
    shape = outline(template.strip())
    if not shape.startswith(HOLE):
        check_url(shape.replace(HOLE, "1"))
    if _EXTENDS_HOST.match(shape):
        raise ValueError(_NEEDS_SLASH)


def fill(template: str, scope: Scope) -> tuple[str, bool]:
    """The URL, and whether the run's data chose its host."""
    template = template.strip()
    if "{{" not in template:
        return template, False
    filled = pieces(template, scope)
    shape = [HOLE if piece.expression else piece.text for piece in filled]
    url = ""
    host_from_data = False
    in_path = []
    for index, piece in enumerate(filled):
        if not piece.expression:
            url += piece.text
            continue
        after = "".join(shape[index + 1 :])
        part = _part(url, after) if index else "start"
        if part == "host" and _EXTENDS_HOST.match(url + HOLE + after):
            raise ActionFailed(_NEEDS_SLASH)
        host_from_data |= part in ("start", "host") and piece.expression.is_data
        start = len(url)
        url += _escaped(piece, piece.expression, part, whole=url.endswith(("//", "@")), after=after)
        if part == "path":
            in_path.append((start, len(url), piece.expression))
    for start, end, expression in in_path:
        # Encoding does not help here: servers read %2E%2E as the parent folder too.
        touched = url[url.rfind("/", 0, start) + 1 : end] + re.split("[/?#]", url[end:])[0]
        if {".", ".."} & set(touched.split("/")):
            raise ActionFailed(f"{expression} gives . or .. as a part of the URL's path")
    return url, host_from_data


def _part(before: str, after: str) -> Part:
    if "?" in before or "#" in before:
        return "query"
    if not _AUTHORITY.fullmatch(before):
        return "path"
    if "@" in re.split("[/?#]", after)[0]:
        return "user"
    return "port" if re.search(r"[\w\]]:[0-9]*\Z", before.rpartition("@")[2]) else "host"


def _escaped(piece: Piece, expression: Expression, part: Part, *, whole: bool, after: str) -> str:
    if part == "start":
        return piece.text.strip()
    if part in ("path", "query") and expression.last_filter == "urlencode":
        return piece.text
    if part in ("user", "path", "query"):
        return quote(piece.text, safe="")
    whole = whole and after[:1] in "/?#"
    allowed = _PORT if part == "port" else _HOST_AND_PORT if whole else _LABELS
    if not allowed.fullmatch(piece.text):
        raise ActionFailed(f"{expression} stands in the URL's {part}, but does not give one")
    return piece.text
