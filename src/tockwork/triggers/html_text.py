"""The words of an HTML mail, a line to each paragraph."""

from html.parser import HTMLParser

_BLOCKS = frozenset(
    {"br", "hr", "p", "div", "pre", "blockquote", "li", "dt", "dd", "tr", "table", "section"}
    | {f"h{level}" for level in range(1, 7)}
)
_UNSEEN = frozenset({"script", "style", "title"})

HTML_CHARACTERS = 250_000
"""No more is searched for words."""


class _Text(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._unseen = self._preformatted = False

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.handle_endtag(tag)
        self._unseen = tag in _UNSEEN
        self._preformatted |= tag == "pre"

    def handle_endtag(self, tag: str) -> None:
        self._unseen = False
        self._preformatted &= tag != "pre"
        self.pieces.append("\n" if tag in _BLOCKS else " " if tag in ("td", "th") else "")

    def handle_data(self, data: str) -> None:
        if not self._unseen:
            self.pieces.append(data if self._preformatted else data.replace("\n", " "))

    def parse_marked_section(self, i: int, report: int = 1) -> int:
        # Word writes sections such as <![if !vml]>, and the parser raises on any it does not know.
        return self.parse_bogus_comment(i)


def text_of(html: str) -> str:
    parser = _Text()
    parser.feed(html[:HTML_CHARACTERS])
    parser.close()
    lines = (" ".join(line.split()) for line in "".join(parser.pieces).split("\n"))
    return "\n".join(filter(None, lines))
