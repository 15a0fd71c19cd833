"""Turns a shell script with expressions into one that reads variables in their place.

No value is ever written into the script, so the shell never parses one. The script is read only
to learn how each variable must be quoted to stay one word, and to refuse an expression that
is written straight into text for a shell to parse. `shell_guard` covers where a value goes next.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from tockwork.expressions.syntax import HOLE, outline

SHELLS = {"sh", "ash", "bash", "dash", "ksh", "mksh", "zsh"}
VARIABLE = "TOCKWORK_VALUE_{}"
"""Numbered from 1, in the order of the expressions."""

_BARE = f'"${{{HOLE}}}"'
_IN_DOUBLE_QUOTES = f"${{{HOLE}}}"
_IN_ARITHMETIC = f"${{{HOLE}:?}}"
_IN_SINGLE_QUOTES = f"'{_BARE}'"

_KEYWORDS = {"!", "{", "if", "then", "elif", "else", "while", "until", "do", "time"}
_WRAPPERS = {"command", "builtin", "exec"}
_EVALUATE_ARGUMENTS = {"eval", "trap", "alias"}
_ASSIGNMENT = re.compile(r"\w+\+?=")
_REDIRECTION = re.compile(r"<<<|[<>]&|&?>>?\|?|<>?")
_HERE_DOCUMENT = re.compile(r"""<<(-?)[ \t]*((?:'[^']*'|"[^"]*"|\\.|[^\s;&|<>()'"\\])++)""")
_ANSI_QUOTED = re.compile(r"\$'(?:[^'\\]|\\.)*+'", re.DOTALL)
_BACKQUOTED = re.compile(r"`((?:[^`\\]|\\.)*+)`", re.DOTALL)

_SECOND_SHELL = (
    "in text that a shell reads again; pass it as an argument, as in "
    """sh -c 'echo "$1"' - {{ $input.name }}"""
)


@lru_cache(maxsize=1024)
def with_variables(template: str) -> str:
    """Raises ValueError where an expression cannot be made safe."""
    try:
        first, *rest = _Reader(outline(template)).commands().split(HOLE)
    except RecursionError:
        raise ValueError("the command is nested too deeply") from None
    return first + "".join(VARIABLE.format(n) + text for n, text in enumerate(rest, start=1))


def computes_with(script: str, variable: str) -> bool:
    """Whether the variable's expression stood in arithmetic, in a script from `with_variables`."""
    return _IN_ARITHMETIC.replace(HOLE, variable) in script


def is_shell(program: str) -> bool:
    return program.rpartition("/")[2] in SHELLS


def script_position(words: Sequence[str]) -> int | None:
    """Where the script is in `sh -c SCRIPT`, wherever that begins among the words."""
    in_options = has_script = False
    for position, (previous, word) in enumerate(pairwise(["", *words])):
        if in_options and word.startswith(("-", "+")):
            has_script |= re.fullmatch(r"-[A-Za-z]*c[A-Za-z]*", word) is not None
        elif in_options and re.fullmatch(r"[-+][A-Za-z]*[oO]", previous):
            continue
        elif has_script:
            return position
        else:
            in_options = is_shell(word)
    return None


def refuse_second_shell(words: Sequence[str]) -> None:
    if (position := script_position(words)) is not None:
        _refuse_hole(words[position], _SECOND_SHELL)


def _refuse_hole(text: str, place: str) -> None:
    if HOLE in text:
        raise ValueError(f"an expression cannot stand {place}")


def _unquoted(word: str) -> str:
    return re.sub(r"""\\(.)|['"]""", r"\1", word)


def _command(words: list[str]) -> list[str]:
    """From the program's name on."""
    for position, word in enumerate(words):
        if word not in _KEYWORDS | _WRAPPERS and not _ASSIGNMENT.match(word):
            return words[position:]
    return []


def _check_command(words: list[str]) -> None:
    name, *arguments = _command(words) or [""]
    refuse_second_shell(words)
    if name in _EVALUATE_ARGUMENTS:
        _refuse_hole("".join(arguments), f"after {name}, which runs what it is given")


class _Reader:
    """Each method reads one construct, and returns it with a quoted variable for each HOLE."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.at = 0

    def _sees(self, *starts: str) -> bool:
        return self.text.startswith(starts, self.at)

    def _take(self, length: int = 1) -> str:
        self.at += length
        return self.text[self.at - length : self.at]

    def _take_line(self) -> str:
        end = self.text.find("\n", self.at)
        return self._take((len(self.text) if end < 0 else end) - self.at)

    def _more(self, closer: str) -> bool:
        """Whether there is text before `closer`. The empty closer is the end."""
        if self.at < len(self.text):
            return not (closer and self._sees(closer))
        if closer:
            raise ValueError(f"the command lacks a closing {closer}")
        return False

    def commands(self, closer: str = "") -> str:
        out: list[str] = []
        words: list[str] = []
        documents: list[tuple[int, re.Match[str], list[str]]] = []
        parentheses = cases = 0
        while self._more("" if parentheses or cases else closer):
            if self._sees(" ", "\t", "\\\n"):
                out.append(self._take(2 if self._sees("\\") else 1))
            elif self._sees("#"):
                out.append(self._take_line())
            elif self._sees("(("):
                out.append(self._arithmetic("(", ")"))
            elif document := _HERE_DOCUMENT.match(self.text, self.at):
                documents.append((len(out), document, words))
                out.append(self._take(len(document[0])))
            elif redirection := _REDIRECTION.match(self.text, self.at):
                out.append(self._redirection(redirection[0]))
            elif self._sees(*"\n;&|()"):
                _check_command(words)
                words = []
                # A case's pattern ends in a parenthesis that nothing opened.
                parentheses = max(0, parentheses + self._sees("(") - self._sees(")"))
                out.append(self._take())
                while documents and out[-1].endswith("\n"):
                    position, document, fed = documents.pop(0)
                    out[position], body = self._here_document(document, fed)
                    out.append(body)
            else:
                start = self.at
                out.append(self._word())
                word = self.text[start : self.at]
                if word in ("case", "esac") and not _command(words):
                    cases = max(0, cases + (1 if word == "case" else -1))
                words.append(_unquoted(word))
        _check_command(words)
        return "".join(out)

    def _redirection(self, operator: str) -> str:
        out = self._take(len(operator))
        while self._sees(" ", "\t"):
            out += self._take()
        target = self._word()
        if operator.endswith("&"):
            _refuse_hole(target, f"after {operator}, where a shell may run it")
        return out + target

    def _word(self) -> str:
        out = []
        while self._more("") and not self._sees(*" \t\n;&|()<>"):
            out.append(self._quoted() or self._unit(_BARE))
        return "".join(out)

    def _quoted(self) -> str:
        """Nothing, if no quotation begins here."""
        if ansi := _ANSI_QUOTED.match(self.text, self.at):
            _refuse_hole(ansi[0], "inside $'...'; use plain quotes")
            return self._take(len(ansi[0]))
        if self._sees('"'):
            return self._take() + self._expanding('"') + self._take()
        if self._sees("'"):
            out = self._take()
            while self._more("'"):
                out += self._take()
            return out.replace(HOLE, _IN_SINGLE_QUOTES) + self._take()
        return ""

    def _expanding(self, closer: str = "") -> str:
        """Inside double quotes, or a here-document."""
        out = []
        while self._more(closer):
            out.append(self._unit(_IN_DOUBLE_QUOTES))
        return "".join(out)

    def _unit(self, variable: str) -> str:
        """One character, escape or expansion."""
        if self._sees(HOLE):
            return self._take().replace(HOLE, variable)
        if self._sees("\\", "$$"):
            _refuse_hole(escape := self._take(2), "straight after a backslash")
            return escape
        if self._sees(f"${HOLE}"):
            return "\\" + self._take()
        if self._sees("$(("):
            return self._take() + self._arithmetic("(", ")")
        if self._sees("$["):
            return self._take() + self._arithmetic("[", "]")
        if self._sees("$("):
            return self._take(2) + self.commands(")") + self._take()
        if self._sees("${"):
            out = self._take(2)
            while self._more("}"):
                quotes_count = variable == _BARE or self._sees('"')
                out += (quotes_count and self._quoted()) or self._unit(variable)
            _refuse_hole(out, "inside ${...}; assign it to a variable first")
            return out + self._take()
        if backquoted := _BACKQUOTED.match(self.text, self.at):
            self._take(len(backquoted[0]))
            if "\\" in backquoted[1] or f"${HOLE}" in backquoted[1]:
                _refuse_hole(backquoted[1], "in backquotes that need escapes; use $(...)")
            return (
                f"`{_Reader(backquoted[1]).commands()}`" if HOLE in backquoted[1] else backquoted[0]
            )
        return self._take()

    def _arithmetic(self, opener: str, closer: str) -> str:
        out = self._take()
        while self._more(closer):
            nested = self._sees(opener)
            out += self._arithmetic(opener, closer) if nested else self._unit(_IN_ARITHMETIC)
        return out + self._take()

    def _here_document(self, opening: re.Match[str], fed: list[str]) -> tuple[str, str]:
        """The `<<END` that opens it, and its lines."""
        _refuse_hole(opening[2], "in the word that ends a here-document")
        end = _unquoted(opening[2])
        body = last = ""
        while self._more("") and not last:
            line = self._take_line()
            if (line.lstrip("\t") if opening[1] else line) == end:
                last = line + self._take()
            else:
                body += line + self._take()
        if HOLE not in body:
            return opening[0], body + last
        name, *arguments = _command(fed) or [""]
        if is_shell(name) and all(word.startswith("-") for word in arguments):
            _refuse_hole(body, _SECOND_SHELL)
        if end == opening[2]:
            return opening[0], _Reader(body)._expanding() + last
        # A quoted delimiter would stop our variables from expanding too, so the text is escaped
        # instead.
        if not re.fullmatch(r"\w[\w.-]*", end):
            _refuse_hole(body, "in this here-document; end it with a plain word such as EOF")
        escaped = re.sub(r"[\\$`]", r"\\\g<0>", body)
        return f"<<{opening[1]}{end}", escaped.replace(HOLE, _IN_DOUBLE_QUOTES) + last
