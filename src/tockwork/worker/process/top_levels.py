"""Reads the top levels of a job's modules, to find whether one import is right for only one run.

By hand, `TODAY = date.today()` and `rows = []` are done anew each time. A process that was started
ahead of its run, or kept after another, would have yesterday's date and rows.
"""

import ast
import linecache
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from tockwork.worker.process import exit_status

# SQLAlchemy's `func.now()` is SQL, and `time(9, 30)` is a constant.
_MOMENTARY = re.compile(
    r"(?<!func\.)\b(now|utcnow|today|uuid[147]|mk[ds]temp|\w*Temporary(Directory|File))\(.?\)$"
    r"|^(time\.)?((time|time_ns|monotonic|perf_counter|localtime|gmtime)\(\)|strftime\(.\))$"
    r"|^random\.[a-z]|\b(token_(hex|bytes|urlsafe)|urandom|randint)\(.?\)$"
)
_MOMENTS = ("now", "today")
"""As in `pandas.Timestamp("today")`."""
_STATE = (ast.Call, ast.List, ast.Dict, ast.Set, ast.comprehension)
_COMMANDS = (".command", ".group")
"""How the decorators of click end."""

_Function = ast.FunctionDef | ast.AsyncFunctionDef


class TopLevels:
    """Those of one import. Calls to the modules' own functions are followed by name."""

    def __init__(self, function: str, *, fresh: bool = False) -> None:
        self._is_fresh = fresh
        self.exit_expression: str | None = None
        self.drops_result = False
        """It is the main function of a script, whose guard only calls it."""
        self._unfound: str | None = function
        self._is_script = self._has_state = self._is_momentary = False
        self._called: set[str] = set()
        self._uncalled: dict[str, list[ast.stmt]] = {}

    @property
    def serve_one_run(self) -> bool:
        return self._is_fresh or self._is_momentary or (self._is_script and self._has_state)

    def read(self, file: str) -> None:
        if self.serve_one_run and not self._unfound:
            return  # No other module can change that, and parsing costs as much as importing.
        with suppress(SyntaxError, ValueError, RecursionError):  # Its import reports these.
            module = ast.parse(text := "".join(linecache.getlines(file)))
            if self._unfound:
                self._find_function(self._unfound, module.body)
            self._has_state = self._has_state or _has_state(module, text)
            for name, body in _definitions(module.body):
                self._uncalled.setdefault(name, []).extend(body)
            self._follow(module.body)
            for name in self._called & self._uncalled.keys():
                self._follow(self._uncalled.pop(name, []))

    def _find_function(self, name: str, statements: list[ast.stmt]) -> None:
        guards = [one for one in statements if _is_main_guard(one)]
        for one in statements:
            if isinstance(one, _Function) and name in _names_of(one):
                self._unfound, self._is_script = None, _runs_by_hand(one, bool(guards))
                if guards:
                    self.drops_result = self._is_script and _only_calls(guards[-1], one.name)
                    self.exit_expression = exit_status.expression_in(
                        statements, guards[-1], one.name
                    )
            elif isinstance(one, ast.Assign) and name in map(_dotted, one.targets):
                self._unfound, self._is_script = None, bool(guards)

    def _follow(self, statements: list[ast.stmt]) -> None:
        for call in _executed(statements):
            if not isinstance(call, ast.Call):
                continue
            name = _dotted(call.func)
            self._is_momentary |= bool(
                _MOMENTARY.search(f"{name}({'…' * bool(call.args or call.keywords)})")
                or any(isinstance(one, ast.Constant) and one.value in _MOMENTS for one in call.args)
            )
            self._called.add(last := name.rpartition(".")[2])
            self._follow(self._uncalled.pop(last, []))


def _only_calls(guard: ast.stmt, function: str) -> bool:
    lines = (ast.unparse(line) for line in ast.walk(guard) if isinstance(line, ast.Expr))
    return any(line.removeprefix("asyncio.run(").startswith(f"{function}(") for line in lines)


def _names_of(function: _Function) -> Iterator[str]:
    """As a `call` has them: its own, and that of a job which it declares."""
    yield function.name
    for keyword in (
        one for call in function.decorator_list for one in getattr(call, "keywords", ())
    ):
        if keyword.arg == "name" and isinstance(keyword.value, ast.Constant):
            yield f"@{keyword.value.value!s}"


def _runs_by_hand(function: _Function, has_guard: bool) -> bool:
    """A function that needs a context was written for a process that is reused."""
    decorators = (getattr(one, "func", one) for one in function.decorator_list)
    positional = [*function.args.posonlyargs, *function.args.args]
    required = positional[: len(positional) - len(function.args.defaults)]
    if not required or any(_dotted(one).endswith(_COMMANDS) for one in decorators):
        return True
    return has_guard and not names_a_context(ast.unparse(required[0]))


def names_a_context(parameter: str) -> bool:
    return "ctx" in parameter.lower() or "context" in parameter.lower()


def _has_state(module: ast.Module, text: str) -> bool:
    """False if it has only imports, constants, and plain functions and classes."""
    return any(
        isinstance(one, _STATE) or getattr(one, "decorator_list", None)
        for one in _executed(module.body)
    ) or ("global" in text and any(isinstance(one, ast.Global) for one in ast.walk(module)))


def _definitions(statements: list[ast.stmt]) -> Iterator[tuple[str, list[ast.stmt]]]:
    for one in statements:
        if isinstance(one, ast.FunctionDef):
            yield one.name, one.body
        elif isinstance(one, ast.ClassDef):
            made = ("__init__", "__post_init__")
            yield from ((one.name, body) for name, body in _definitions(one.body) if name in made)


def _executed(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """These and what is in them, less the bodies of functions and the main guard."""
    waiting = list(nodes)
    for node in waiting:
        yield node
        if isinstance(node, _Function):
            waiting += [node.args, *node.decorator_list]
        elif isinstance(node, ast.If) and _is_main_guard(node):
            waiting += node.orelse
        elif not isinstance(node, ast.Lambda):
            waiting += ast.iter_child_nodes(node)


def _is_main_guard(statement: ast.stmt) -> bool:
    match statement:
        case ast.If(ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")])):
            return True
    return False


def _dotted(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""
