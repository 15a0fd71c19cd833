"""Writes definitions as YAML that reads back as the same definitions."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import yaml

from tockwork import limits
from tockwork.errors import InvalidJobs, Problem, TooLarge
from tockwork.jobs.document import NUMBER, Document, duplicate_problem
from tockwork.jobs.paths import Path, field_name, path_of
from tockwork.jobs.variables import protect
from tockwork.parsing.decoding import without_bom
from tockwork.parsing.spelling import shown

_EDITOR_BYTES = 8 * limits.DEFINITION_BYTES
"""YAML spends more on indentation and comments than JSON does."""
_NO_FOLDING = 1_000_000
_LONGEST_FIELD = 100
"""A field's name repeats the keys above it, so long names are left out, and their parent's line is
used."""
_Scanner = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    """Quotes whatever YAML 1.1 or 1.2 would not read as text, except for the key `on`."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is yaml.ScalarNode and value == "on":
            return self.DEFAULT_SCALAR_TAG
        return super().resolve(kind, value, implicit)


def _represent_text(dumper: Any, text: str) -> Any:
    # Unless they are escaped, these are read as line breaks or as wrong indentation.
    style = '"' if re.search("[\x85\u2028\u2029]|^\xa0", text) else "|" if "\n" in text else None
    return dumper.represent_scalar(dumper.DEFAULT_SCALAR_TAG, text, style)


_Dumper.add_representer(str, _represent_text)
_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", NUMBER, list("-+.0123456789"))


def to_yaml(data: Mapping[str, Any]) -> str:
    """One definition, for an editor."""
    text: str = yaml.dump(
        dict(data), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=_NO_FOLDING
    )
    return text


def from_yaml(text: str) -> dict[str, Any]:
    """One definition, from an editor's YAML or JSON. Raises InvalidJobs, with lines."""
    document = _editor_document(text)
    problems = document.problems + [duplicate_problem(*one, None) for one in document.duplicates]
    if not isinstance(document.data, dict):
        message = f"a job is a mapping of keys such as 'action', not {shown(document.data)}"
        problems.append(Problem(message, line=1))
    if problems:
        raise InvalidJobs(problems)
    return dict(document.data)


def place_in_yaml(text: str, problems: list[Problem]) -> list[Problem]:
    """Adds their lines to the problems with a definition that `from_yaml` read from `text`."""
    document = _editor_document(text)
    return [one._replace(line=document.find(path_of(one.field))[1]) for one in problems]


def lines_in_yaml(text: str) -> dict[str, int]:
    """The line of each field of a definition that `from_yaml` read from `text`."""
    document = _editor_document(text)
    lines: dict[str, int] = {}
    paths: list[Path] = [()]
    for path in paths:
        value, line = document.find(path)
        name = field_name(path) or ""
        if len(name) > _LONGEST_FIELD:
            continue
        if line:
            lines[name] = line
        if isinstance(value, dict | list):
            keys = value if isinstance(value, dict) else range(len(value))
            paths += [(*path, key) for key in keys]
    return lines


def comments_in_yaml(text: str) -> list[str]:
    """The comments of text that `from_yaml` has read, which are whatever lies between tokens."""
    text = without_bom(text)
    gaps, end = [], 0
    # JSON has no comments, and some of its escapes are not YAML's.
    with suppress(yaml.YAMLError):
        tokens: Iterable[Any] = yaml.scan(text, _Scanner) if "#" in text else ()
        for token in tokens:
            gaps.append(text[end : token.start_mark.index])
            end = token.end_mark.index
            if getattr(token, "style", None) in ("|", ">"):
                gaps.append(text[token.start_mark.index : end].partition("\n")[0])
    return re.findall(r"#.*", "\n".join(gaps))


def _editor_document(text: str) -> Document:
    if len(text) > _EDITOR_BYTES:
        raise TooLarge(f"the text is larger than {_EDITOR_BYTES // limits.KB:,} KB")
    return Document(without_bom(text))


def export(definitions: Mapping[str, Any], settings: Mapping[str, Any] | None = None) -> str:
    """A job file which, when applied, changes nothing."""
    texts: dict[str, str] = {}
    file = {"settings": protect(dict(settings), texts, in_job=False)} if settings else {}
    file["jobs"] = {
        name: protect(definitions[name], texts, in_job=True) for name in sorted(definitions)
    }
    return to_yaml({"vars": texts} | file if texts else file)
