"""Jinja, held to JSON values and to a budget.

An expression has no loops, so it is bounded once every step that makes a value is charged, and
the few steps that can make a far larger value than they were given are checked beforehand.
"""

import math
import re
import time
from collections.abc import Callable, Iterator, Set
from contextvars import ContextVar
from functools import wraps
from typing import Any

import msgspec
from jinja2 import ChainableUndefined, StrictUndefined, TemplateError, Undefined, nodes
from jinja2.environment import TemplateExpression
from jinja2.parser import Parser
from jinja2.sandbox import SandboxedEnvironment
from jinja2.visitor import NodeTransformer

from tockwork.expressions import filters, times
from tockwork.expressions.budget import NUMBER_BITS, Budget, require_room
from tockwork.expressions.errors import ExpressionError, MissingName
from tockwork.expressions.hurry import SLICE, Hurry, TooSlow, require_time_for
from tockwork.expressions.scope import NAMES, Scope, lacks, member
from tockwork.expressions.values import to_json, type_in_words
from tockwork.parsing.spelling import key_suggestion

RANGE_ITEMS = 100_000
DEPTH = 60
KNOWN_SLOW_SECONDS = 1.0

_running: ContextVar[tuple[Scope, Budget]] = ContextVar("running")

_ACCEPT_MISSING = {"default", "d", "defined", "undefined"}
_MAKE_NOTHING = {"default", "d", "first", "last", "length", "count", "min", "max"}
_PYTHON_TYPES = {
    "NoneType": "null",
    "str": "text",
    "int": "a number",
    "float": "a number",
    "bool": "true or false",
    "dict": "an object",
    "list": "a list",
}
_PYTHON_TYPE = re.compile(rf"'({'|'.join(_PYTHON_TYPES)})'(?: object)?")


class _Missing(StrictUndefined, ChainableUndefined):
    """Fails on any use but `default`, `is defined`, and looking further inside it."""

    __slots__ = ()

    def __init__(self, hint: Any = None, *_: Any, **__: Any) -> None:
        super().__init__(hint, exc=MissingName)  # type: ignore[arg-type]


def _find(keys: list[Any], name: str) -> Any:
    _require_present(*keys)
    scope, budget = _running.get()
    try:
        value = scope.find(name, keys)
    except MissingName as error:
        value = _Missing(error.args[0])
    if budget.hurry and isinstance(value, str | list | dict):
        text = value if isinstance(value, str) else msgspec.json.encode(value, enc_hook=repr)
        require_time_for(len(text))
    budget.check_time()
    return value


def _length(keys: list[Any], name: str) -> int:
    _require_present(*keys)
    return _running.get()[0].known_length(name, keys) or len(_present(_find(keys, name)))


def _require_present(*values: Any) -> None:
    for value in values:
        if isinstance(value, Undefined):
            value._fail_with_undefined_error()


def _present(value: Any) -> Any:
    _require_present(value)
    return value


def _paid(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        raise ExpressionError("the result is not a finite number")
    _running.get()[1].spend(value)
    return value


def _range(bounds: list[int]) -> Any:
    _require_present(*bounds)
    numbers = range(*bounds)
    if numbers[RANGE_ITEMS:]:
        raise ExpressionError(f"a range has at most {RANGE_ITEMS:,} numbers")
    require_room(2 * len(numbers))
    return _paid(list(numbers))


def _metered(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        if name not in _ACCEPT_MISSING:
            _require_present(*arguments, *options.values())
        value = function(*arguments, **options)
        if name in _MAKE_NOTHING:
            _running.get()[1].check_time()
            return value
        return _paid(list(value) if isinstance(value, Iterator) else value)

    return call


def _in_job_zone(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def call(*arguments: Any, zone: str | None = None, **options: Any) -> Any:
        return function(*arguments, zone=zone or _running.get()[0].zone, **options)

    return call


class _Sandbox(SandboxedEnvironment):
    intercepted_binops = frozenset(["+", "-", "*", "/", "//", "%", "**"])

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(obj, Undefined):
            return obj
        _require_present(argument)
        try:
            value = member(obj, argument)
        except LookupError:
            _running.get()[1].check_time()
            return _Missing(f"a value {lacks(obj, argument)}")
        # Sorting and grouping copy each text that they look up, to put it in lower case.
        return _paid(value) if isinstance(value, str) else value

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        _require_present(left, right)
        numbers = isinstance(left, int | float) and isinstance(right, int | float)
        if operator == "**" and numbers and abs(left) > 1:
            _require_small(right * math.log2(abs(left)))
        elif operator == "*" and not numbers:
            count, repeated = (left, right) if isinstance(left, int) else (right, left)
            if isinstance(count, int) and isinstance(repeated, str | list | tuple):
                require_room(count * len(repeated) * (1 if isinstance(repeated, str) else 2))
        elif operator == "%" and isinstance(left, str):
            values = right if isinstance(right, list | tuple) else [right]
            return _paid(filters.format_text(left, *values))
        try:
            value = self.binop_table[operator](left, right)
        except TypeError:
            operands = f"{type_in_words(left)} {operator} {type_in_words(right)}"
            hint = "join text with ~, or convert it with | int or | float"
            raise ExpressionError(f"cannot compute {operands}: {hint}") from None
        if isinstance(value, complex):
            raise ExpressionError("the result is not a real number")
        if isinstance(value, int):
            _require_small(value.bit_length())
        return _paid(value)


def _require_small(bits: float) -> None:
    if bits > NUMBER_BITS:
        raise ExpressionError("the number is too large")


_FILTERS = filters.FILTERS | {name: _in_job_zone(f) for name, f in times.FILTERS.items()}
_jinja = _Sandbox(undefined=_Missing, optimized=False)
_jinja.globals = {}
_jinja.tests = {name: _metered(name, test) for name, test in filters.TESTS.items()}
_jinja.filters = {name: _metered(name, function) for name, function in _FILTERS.items()}
# The rewriter inserts these. The space keeps them apart from the names that users can write.
_jinja.filters |= {
    "tockwork find": _find,
    "tockwork length": _length,
    "tockwork pay": _paid,
    "tockwork present": _present,
    "tockwork range": _range,
}


def _filtered(node: nodes.Expr, name: str, *arguments: nodes.Expr) -> nodes.Filter:
    return nodes.Filter(node, name, list(arguments), [], None, None, lineno=1)


class _Rewriter(NodeTransformer):
    """Refuses what the language leaves out, and makes the rest charge the budget."""

    def __init__(self, names: Set[str]) -> None:
        self.names = names
        self.depth = 0

    def visit(self, node: nodes.Node, *_: Any, **__: Any) -> Any:
        self.depth += 1
        if self.depth > DEPTH:
            raise ExpressionError(f"it is nested more than {DEPTH} deep")
        rewritten = super().visit(node)
        self.depth -= 1
        return rewritten

    def visit_Name(self, node: nodes.Name) -> nodes.Expr:
        return self._path(node, [])

    def visit_Getattr(self, node: nodes.Getattr) -> nodes.Expr:
        return self.visit_Getitem(nodes.Getitem(node.node, nodes.Const(node.attr), "load"))

    def visit_Getitem(self, node: nodes.Getitem) -> nodes.Expr:
        if isinstance(node.arg, nodes.Slice):
            sliced = nodes.Getitem(self._present(node.node), self.visit(node.arg), "load")
            return _filtered(sliced, "tockwork pay")
        root: nodes.Expr = node
        keys: list[nodes.Expr] = []
        while isinstance(root, nodes.Getitem) and not isinstance(root.arg, nodes.Slice):
            keys.insert(0, root.arg)
            root = root.node
        if isinstance(root, nodes.Name):
            return self._path(root, [self.visit(key) for key in keys])
        self.generic_visit(node)
        return node

    def _path(self, root: nodes.Name, keys: list[nodes.Expr]) -> nodes.Expr:
        name = root.name.removeprefix("_")
        if root.name == "null" and not keys:
            return nodes.Const(None)
        if name == root.name or name not in self.names:
            hint = f"write ${name}" if name in NAMES else "names begin with $, and text is quoted"
            raise ExpressionError(f"there is no {root.name}: {hint}")
        if name == "secrets" and not keys:
            raise ExpressionError("name one secret, as in $secrets.API_KEY")
        return _filtered(nodes.List(keys), "tockwork find", nodes.Const(name))

    def visit_Call(self, node: nodes.Call) -> nodes.Expr:
        named = node.kwargs or node.dyn_args or node.dyn_kwargs
        if named or not isinstance(node.node, nodes.Name) or node.node.name != "range":
            raise ExpressionError("values have no methods: use a filter, as in $input.name | upper")
        return _filtered(nodes.List([self.visit(bound) for bound in node.args]), "tockwork range")

    def visit_Filter(self, node: nodes.Filter | nodes.Test) -> nodes.Expr:
        is_filter = isinstance(node, nodes.Filter)
        known = _FILTERS if is_filter else filters.TESTS
        if node.name not in known:
            what = "filter" if is_filter else "test"
            hint = key_suggestion(node.name, known)
            raise ExpressionError(f"there is no {what} {node.name}{hint}")
        if is_filter and node.name in times.FILTERS:
            _try_on_a_sample(node)
        self.generic_visit(node)
        has_arguments = node.args or node.kwargs or node.dyn_args or node.dyn_kwargs
        is_length = is_filter and node.name in ("length", "count") and not has_arguments
        if is_length and isinstance(node.node, nodes.Filter) and node.node.name == "tockwork find":
            node.node.name = "tockwork length"
            return node.node
        return node

    visit_Test = visit_Filter

    def visit_Concat(self, node: nodes.Concat) -> nodes.Expr:
        return _filtered(nodes.List([self.visit(part) for part in node.nodes]), "join")

    def visit_CondExpr(self, node: nodes.CondExpr) -> nodes.Expr:
        node.expr2 = node.expr2 or nodes.Const("")
        self.generic_visit(node)
        return node

    def visit_Const(self, node: nodes.Const) -> nodes.Expr:
        if node.value == math.inf:
            raise ExpressionError("the number is too large")
        return node

    def visit_Compare(self, node: nodes.Compare) -> nodes.Expr:
        node.expr = self._present(node.expr)
        node.ops = [self.visit(operand) for operand in node.ops]
        return _filtered(node, "tockwork pay")

    def visit_Slice(self, node: nodes.Slice) -> nodes.Expr:
        return nodes.Slice(*(at and self._present(at) for at in (node.start, node.stop, node.step)))

    def _present(self, node: nodes.Expr) -> nodes.Expr:
        return _filtered(self.visit(node), "tockwork present")

    def _pay(self, node: nodes.Expr) -> nodes.Expr:
        self.generic_visit(node)
        return _filtered(node, "tockwork pay")

    visit_List = visit_Tuple = visit_Dict = _pay


def _try_on_a_sample(node: nodes.Filter | nodes.Test) -> None:
    """Finds a mistyped amount, unit or zone on save, instead of in the first run."""
    written = [*node.args, *(option.value for option in node.kwargs)]
    unsigned = [part.node if isinstance(part, nodes.Neg) else part for part in written]
    if node.dyn_args or node.dyn_kwargs or not all(isinstance(a, nodes.Const) for a in unsigned):
        return
    options = {"zone": "UTC"} | {str(named.key): named.value.as_const() for named in node.kwargs}
    times.FILTERS[node.name](0, *(argument.as_const() for argument in node.args), **options)


# Whatever Python raises for a wrong type, a wrong number or too deep a tree.
_MISTAKES = (
    TemplateError,
    TypeError,
    ValueError,
    ArithmeticError,
    AttributeError,
    LookupError,
    SyntaxError,
    RecursionError,
)


def _explained(error: Exception) -> ExpressionError:
    if isinstance(error, ExpressionError):
        return error
    if isinstance(error, RecursionError | SyntaxError):
        return ExpressionError("it is nested too deeply, or repeats an argument")
    message = (isinstance(error, TemplateError) and error.message) or str(error)
    message = re.sub("'?end of template'?", "end of the expression", message)
    message = message.replace("instances of ", "")
    return ExpressionError(_PYTHON_TYPE.sub(lambda found: _PYTHON_TYPES[found[1]], message))


class Program:
    """A compiled expression. In `source`, each of `names` is spelled `_name`."""

    def __init__(self, source: str, names: Set[str]) -> None:
        self._slow_until = 0.0
        try:
            parser = Parser(_jinja, source, state="variable")
            tree = parser.parse_expression()
            tree.set_environment(_jinja)
            if not parser.stream.eos:
                raise ExpressionError(f"unexpected {parser.stream.current.value!r}")
            self.last_filter = tree.name if isinstance(tree, nodes.Filter) else None
            result = nodes.Assign(nodes.Name("result", "store"), _Rewriter(names).visit(tree))
            template = nodes.Template([result]).set_lineno(1).set_environment(_jinja)
            assert isinstance(template, nodes.Template)
            self._compute = TemplateExpression(_jinja.from_string(template), False)
        except _MISTAKES as error:
            raise _explained(error) from None

    def run(self, scope: Scope, budget: Budget) -> Any:
        if budget.hurry:
            return self._run_hurried(scope, budget, budget.hurry)
        return self._run(scope, budget)

    def _run_hurried(self, scope: Scope, budget: Budget, hurry: Hurry) -> Any:
        # In a burst of runs, even the milliseconds that it takes to find out would add up.
        if (began := time.monotonic()) < self._slow_until:
            raise TooSlow
        hurry.start_clock()
        try:
            return self._run(scope, budget)
        except TooSlow:
            if (now := time.monotonic()) - began > SLICE:
                self._slow_until = now + KNOWN_SLOW_SECONDS
            raise
        finally:
            hurry.stop_clock()

    def _run(self, scope: Scope, budget: Budget) -> Any:
        token = _running.set((scope, budget))
        try:
            budget.check_time()
            value = self._compute()
            _require_present(value)
            # Pairs become lists and keys become text, as they will be when the value is stored.
            return msgspec.json.decode(to_json(value))
        except _MISTAKES as error:
            raise _explained(error) from None
        finally:
            _running.reset(token)
