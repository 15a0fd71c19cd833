"""Reads YAML or JSON into plain data, and remembers the line of every key and item.

The data is built straight from the parser's events. That is several times quicker than PyYAML's
constructor, needs no recursion, and can refuse a hostile file before it has cost anything.
"""

import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from tockwork import limits
from tockwork.errors import InvalidJobs, Problem
from tockwork.expressions.values import number_or_text
from tockwork.jobs.paths import Path, field_name
from tockwork.parsing.spelling import quoted

_Parser = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

WORDS: dict[str, bool | None] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
NUMBER = re.compile(
    r"(?:(?P<decimal>[-+]?[0-9]+)|(?P<prefixed>0o[0-7]+|0x[0-9a-fA-F]+)"
    r"|[-+]?(?:(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?|\.(?:inf|Inf|INF))"
    r"|\.(?:nan|NaN|NAN))\Z"
)
"""With `WORDS`, the plain scalars of YAML 1.2 that are not text."""
FREE_BYTES = 16 * limits.MB
GROWTH = 100
"""Any file may expand to so many bytes, plus so many times its size."""
_LONGEST_NUMBER = 400

_NODE_BYTES = 4
"""What a value weighs beside its text: about its punctuation in JSON."""
_AS_TEXT = ("!", "tag:yaml.org,2002:str")
_ONLY_JSON = re.compile(
    r"\\\\|(\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|[\x7f-\x9f\u2028\u2029\ufffe\uffff])", re.I
)
_MERGE = object()

_LONGEST_LINE = 1000
_ADVICE = {
    r"^ *```": "remove the lines of backticks around the file",
    r"^\s*(//|/\*)": "a comment starts with #",
    r"^ *[\xa0\u2000-\u200b]|[:-]\xa0": "use plain spaces, not non-breaking ones",
}
"""By the pattern of a faulty line. The parser may report these faults one line late."""
_NEEDS_QUOTES = re.compile(r"(?:^|[:\-\[,])\s*((?:[*@%`]|\{\{).*)|:\s+([^'\"{\[].*(?::\s|\{\{).*)")


class Document:
    """`problems` are faults that did not stop the reading; the others raise InvalidJobs."""

    def __init__(self, text: str, file: str | None = None) -> None:
        self.file = file
        self.problems: list[Problem] = []
        self.duplicates: list[tuple[Path, int, int]] = []
        """The path of each repeated key, its line, and the line where it first stood."""
        self.allowance = min(FREE_BYTES + GROWTH * len(text), limits.EXPANDED_FILE_BYTES)
        """How large the data may grow, which keeps its cost in proportion to the text."""
        self.mentions_vars = "vars" in text
        self._lines: dict[int, dict[str | int, int]] = {}
        self._text = _respell_json(text) if text.lstrip().startswith("{") else text
        self._dropped: list[Any] = []
        """Keeps replaced values alive, since `_lines` knows a value by its address."""
        try:
            self.data: Any = self._build(_Parser(self._text))
        except yaml.YAMLError as error:
            raise InvalidJobs([self._syntax_problem(error)]) from None
        except UnicodeEncodeError:
            raise InvalidJobs([Problem("the text is not valid Unicode", file=file)]) from None
        del self._text

    def find(self, path: Sequence[str | int]) -> tuple[Any, int | None]:
        """The deepest value on the way to `path`, and its line."""
        value, line = self.data, None
        for part in path:
            lines = self._lines.get(id(value), {})
            if part not in lines:
                break
            value, line = value[part], lines[part]
        return value, line

    def values_in(self, value: Any) -> Iterator[tuple[Any, int]]:
        """Everything inside a value, in the file's order, with its line."""
        for key, line in self._lines.get(id(value), {}).items():
            yield value[key], line
            yield from self.values_in(value[key])

    def _build(self, parser: Any) -> Any:
        # One flat loop over local names, since it runs for every value of every file.
        next_event, all_lines = parser.get_event, self._lines
        anchors: dict[str, tuple[Any, int, int]] = {}
        allowance = self.allowance
        documents: list[Any] = []
        around: list[tuple[Any, ...]] = []
        holder: Any = documents
        lines: dict[Any, int] = {}
        key: Any = None
        key_event: Any = None
        in_list, in_braces = True, False
        weight = deepest = 0
        has_hard_spaces = "\xa0" in self._text

        while event := next_event():
            kind = type(event)
            if kind is yaml.ScalarEvent:
                value = event.value
                size = len(value) + _NODE_BYTES
                weight += size
                if key is None and not in_list:
                    key, key_event = value, event
                    if has_hard_spaces and value.startswith("\xa0") and not event.style:
                        raise self._refusal(event, "this line is not indented")
                    continue
                if event.tag:
                    self._check_tag(event)
                elif not event.style:
                    if value in WORDS:
                        if in_braces and not value and not in_list:
                            self._check_colon(key_event)
                        value = WORDS[value]
                    elif value[0] in "0123456789+-.":
                        value = self._number(event)
                if event.anchor:
                    anchors[event.anchor] = value, size, 0
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                if key is None and not in_list:
                    raise self._refusal(event, "a key must be text")
                if event.tag:
                    self._check_tag(event)
                around.append(
                    (holder, lines, key, key_event, in_list, in_braces, event, weight, deepest)
                )
                deepest = len(around)
                if deepest > limits.NESTING:
                    raise self._too_deep(event)
                in_list, in_braces = kind is yaml.SequenceStartEvent, event.flow_style
                holder, key = [] if in_list else {}, None
                lines = all_lines[id(holder)] = {}
                weight += _NODE_BYTES
                continue
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                value = holder
                if not in_list and _MERGE in value:
                    self._merge(value, lines)
                holder, lines, key, key_event, in_list, in_braces, event, before, outer = (
                    around.pop()
                )
                if event.anchor:
                    anchors[event.anchor] = value, weight - before, deepest - len(around)
                if outer > deepest:
                    deepest = outer
            elif kind is yaml.AliasEvent:
                if event.anchor not in anchors:
                    raise self._refusal(
                        event, f"no complete &{event.anchor} comes before this line"
                    )
                if key is None and not in_list:
                    raise self._refusal(event, "a key must be text, not an alias")
                value, size, height = anchors[event.anchor]
                weight += size
                deepest = max(deepest, len(around) + height)
                if deepest > limits.NESTING:
                    raise self._too_deep(event)
                if weight > allowance:
                    raise self._refusal(event, too_much_expansion(allowance), advise=False)
            else:
                continue

            if in_list:
                lines[len(holder)] = event.start_mark.line + 1
                holder.append(value)
                continue
            if key == "<<" and not key_event.style:
                key = _MERGE
            if key in holder:
                self._note_duplicate(around, key_event, lines[key])
                self._dropped.append(value)
            else:
                holder[key] = value
                lines[key] = key_event.start_mark.line + 1
            key = None

        filled = [index for index, document in enumerate(documents) if document is not None]
        if len(filled) > 1:
            message = "a second document starts here; a job file is one document, without '---'"
            raise InvalidJobs([Problem(message, file=self.file, line=lines[filled[1]])])
        return documents[filled[0]] if filled else None

    def _number(self, event: Any) -> Any:
        text = event.value
        if not (match := NUMBER.match(text)):
            return text
        if len(text) <= _LONGEST_NUMBER:
            if match.lastgroup:
                return int(text, 10 if match.lastgroup == "decimal" else 0)
            if not text[-1].isalpha() and math.isfinite(float(text)):
                return number_or_text(text.removeprefix("+"))
        self._note(event, f"JSON has no number {quoted(text)}; if it is text, put it in quotes")
        return text

    def _merge(self, mapping: dict[Any, Any], lines: dict[Any, int]) -> None:
        merged, line = mapping.pop(_MERGE), lines.pop(_MERGE)
        self._dropped.append(merged)
        for source in merged if isinstance(merged, list) else [merged]:
            if not isinstance(source, dict):
                message = "'<<' takes a mapping, or a list of mappings"
                self.problems.append(Problem(message, file=self.file, line=line))
                continue
            for key, value in source.items():
                if key not in mapping:
                    mapping[key], lines[key] = value, self._lines[id(source)][key]

    def _check_tag(self, event: Any) -> None:
        if event.tag not in _AS_TEXT:
            tag = event.tag.replace("tag:yaml.org,2002:", "!!")
            self._note(event, f"{quoted(tag)} is read as a YAML tag; put the value in quotes")

    def _check_colon(self, key: Any) -> None:
        """In `{days: Mon,Tue}` the comma ends the value, and `Tue` becomes a key."""
        if self._text[key.end_mark.index : key.end_mark.index + 80].lstrip()[:1] != ":":
            self._note(
                key,
                f"{quoted(key.value)} has no value; write 'key: value' with a space, "
                "and put a value that has a comma in quotes",
            )

    def _note_duplicate(self, around: list[tuple[Any, ...]], key: Any, first: int) -> None:
        path = (len(holder) if name is None else name for holder, _, name, *_ in around[1:])
        self.duplicates.append(((*path, key.value), key.start_mark.line + 1, first))

    def _note(self, event: Any, message: str) -> None:
        self.problems.append(Problem(message, file=self.file, line=event.start_mark.line + 1))

    def _too_deep(self, event: Any) -> InvalidJobs:
        return self._refusal(event, f"nested more than {limits.NESTING} deep", advise=False)

    def _refusal(self, event: Any, message: str, *, advise: bool = True) -> InvalidJobs:
        line = event.start_mark.line
        advice = _advice_for(self._text, line) if advise else ""
        return InvalidJobs([Problem(message + advice, file=self.file, line=line + 1)])

    def _syntax_problem(self, error: yaml.YAMLError) -> Problem:
        if isinstance(error, yaml.reader.ReaderError):
            line = self._text.encode()[: error.position].count(b"\n") + 1
            return Problem("the text has a control character", file=self.file, line=line)
        assert isinstance(error, yaml.MarkedYAMLError) and error.problem_mark
        line, start = error.problem_mark.line, error.context_mark
        message = f"cannot be read as YAML or JSON: {error.problem}"
        if start and start.line != line:
            message += f" ({error.context} from line {start.line + 1})"
        return Problem(message + _advice_for(self._text, line), file=self.file, line=line + 1)


def too_much_expansion(allowance: int) -> str:
    return f"aliases, defaults and vars expand the file past {allowance // limits.MB:,} MB"


def duplicate_problem(path: Path, line: int, first: int, file: str | None) -> Problem:
    return Problem(f"duplicate key; it is also on line {first}", None, field_name(path), file, line)


def _respell_json(text: str) -> str:
    """JSON is YAML, except in how it writes a few characters."""

    def respell(match: re.Match[str]) -> str:
        return "\\U{:08x}".format(ord(json.loads(f'"{match[1]}"'))) if match[1] else match[0]

    return _ONLY_JSON.sub(respell, text)


def _advice_for(text: str, index: int) -> str:
    """A guess at why YAML cannot read the line at `index`, as the end of a message."""
    lines = text.split("\n", index + 1)[max(index - 1, 0) : index + 1]
    lines = [line[:_LONGEST_LINE].rstrip() for line in lines] or [""]
    for pattern, advice in _ADVICE.items():
        if any(re.search(pattern, line) for line in lines):
            return f"; {advice}"
    if re.match(r" *\t", lines[-1]) and not text.lstrip().startswith("{"):
        return "; indent with spaces, not tabs"
    if re.search(r'"[^"]*\\[^"\\/bfnrtu]', lines[-1]):
        return "; between double quotes a backslash is written twice"
    if match := _NEEDS_QUOTES.search(lines[-1]):
        return f"; put this in quotes: {(match[1] or match[2])[:120]}"
    return ""
