"""The words of an HTML mail, a line to each paragraph."""

import re
from collections import Counter
from html.parser import HTMLParser

_BLOCKS = frozenset(
    {"br", "hr", "p", "div", "pre", "blockquote", "center", "address", "form", "fieldset"}
    | {"ol", "ul", "li", "dl", "dt", "dd", "table", "caption", "tr", "figure", "figcaption"}
    | {"section", "article", "aside", "header", "footer", "main", "nav", "details", "summary"}
    | {f"h{level}" for level in range(1, 7)}
)
_UNSEEN = frozenset({"script", "style", "title"})
_EMPTY = frozenset({"area", "base", "br", "col", "hr", "img", "input", "link", "meta", "wbr"})
_ENDED_BY = {
    "p": _BLOCKS - {"br"} | {"td", "th"},
    "li": {"li"},
    "dt": {"dt", "dd"},
    "dd": {"dt", "dd"},
    "td": {"td", "th", "tr"},
    "th": {"td", "th", "tr"},
    "tr": {"tr"},
}
"""Elements whose end tag may be left out, and the start tags that then end them."""
_HIDING = re.compile(r"(?:^|;)\s*display\s*:\s*none", re.IGNORECASE)
_RAISED = str.maketrans("0123456789-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻")

HTML_CHARACTERS = 250_000
"""No more is searched for words."""


class _Text(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._unseen = False
        self._nest: list[tuple[str, bool]] = []
        """The open elements, and whether each is hidden."""
        self._open: Counter[str] = Counter()

    @property
    def _hidden(self) -> bool:
        return bool(self._nest) and self._nest[-1][1]

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        while self._nest and tag in _ENDED_BY.get(self._nest[-1][0], ()):
            self.handle_endtag(self._nest[-1][0])
        given = dict(attrs)
        hidden = self._hidden or "hidden" in given or bool(_HIDING.search(given.get("style") or ""))
        if not hidden:
            self._separate(tag)
        if tag not in _EMPTY:
            self._nest.append((tag, hidden))
            self._open[tag] += 1
        self._unseen = tag in _UNSEEN

    def handle_endtag(self, tag: str) -> None:
        self._unseen = False
        closed, hidden = None, self._hidden
        while self._open[tag] and closed != tag:
            closed, hidden = self._nest.pop()
            self._open[closed] -= 1
        if not hidden:
            self._separate(tag)

    def handle_data(self, data: str) -> None:
        if self._unseen or self._hidden:
            return
        if self._open["sup"] and re.fullmatch("-?[0-9]+", data):
            data = data.translate(_RAISED)  # Or ten squared would read as 102.
        self.pieces.append(data if self._open["pre"] else data.replace("\n", " "))

    def _separate(self, tag: str) -> None:
        self.pieces.append("\n" if tag in _BLOCKS else " " if tag in ("td", "th") else "")

    def parse_marked_section(self, i: int, report: int = 1) -> int:
        # Word writes sections such as <![if !vml]>, and the parser raises on any it does not know.
        return self.parse_bogus_comment(i)


def text_of(html: str) -> str:
    parser = _Text()
    parser.feed(html[:HTML_CHARACTERS])
    parser.close()
    lines = (" ".join(line.split()) for line in "".join(parser.pieces).split("\n"))
    return "\n".join(filter(None, lines))
