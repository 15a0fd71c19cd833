"""Checks that the functions which `python` actions call are there. It reads code, and runs none."""

import ast
import symtable
import sys
from collections.abc import Iterator
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from typing import Any

from tockwork import actions
from tockwork.errors import Problem
from tockwork.jobs.project import Project
from tockwork.parsing.spelling import IN_BRACKETS, suggestion
from tockwork.worker.process.layout import import_path

_DEFINES_NAMES_AS_IT_RUNS = {"globals", "exec"}


class _NotInstalled(Exception):
    pass


def check(project: Project, *, on_aws: bool) -> tuple[list[Problem], list[Problem]]:
    """Errors and warnings. A stack may have packages that this machine lacks."""
    errors: list[Problem] = []
    warnings: list[Problem] = []
    fault_of = cache(_fault)
    for draft in project.drafts:
        if draft.origin and draft.origin.file.endswith(".py"):
            continue  # It has been imported, so its functions are there.
        for field, call in _calls(project, draft.name, draft.spec.steps):
            if fault := fault_of(call, draft.spec.folder or "."):
                message, is_absent = fault
                problem = project.place(Problem(message, draft.name, field))
                (warnings if on_aws and is_absent else errors).append(problem)
    return errors, warnings


def _calls(
    project: Project, job: str, steps: tuple[dict[str, Any], ...]
) -> Iterator[tuple[str, str]]:
    for number, step in enumerate(steps):
        field = f"steps[{number}]" if "steps" in project.definitions[job] else "action"
        for action, within in zip(actions.with_polls([step]), ("", ".until.action"), strict=False):
            if action["kind"] == actions.PYTHON:
                yield f"{field}{within}.call", action["call"]


def _fault(call: str, folder: str) -> tuple[str, bool] | None:
    """What is wrong, and whether it is that the module is absent."""
    module, _, function = call.partition(":")
    try:
        spec = _find(module, folder)
    except _NotInstalled:
        file = f"{module.replace('.', '/')}.py"
        return f"there is no module {module}: expected {file} in {folder}", True
    if spec is None or spec.origin is None or not isinstance(spec.loader, SourceFileLoader):
        return None
    try:
        names = _names_in(spec.loader.get_source(spec.name) or "", spec.origin)
    except (SyntaxError, ImportError, ValueError) as error:
        return f"{Path(spec.origin).name} cannot be read as Python: {error}", False
    name = function.partition(".")[0]
    if name.startswith("@"):
        return None
    if names is None or name in names or (spec.submodule_search_locations and "." in function):
        return None
    hint = suggestion(name, sorted(names), IN_BRACKETS, likeness=0.6)
    return f"{module} has no function {function}{hint}", False


def _find(module: str, folder: str) -> ModuleSpec | None:
    """None if only importing it could tell."""
    top, *rest = module.split(".")
    search = import_path(folder, [path for path in sys.path if path])
    # The other finders serve editable installs, for one.
    others = (finder.find_spec(top, None) for finder in sys.meta_path)
    spec = PathFinder.find_spec(top, search) or next(filter(None, others), None)
    if spec and spec.loader is None:
        places = [f"{place}/{top}" for place in search]
    else:
        places = list(spec.submodule_search_locations or ()) if spec else []
    for name in rest:
        if spec is None:
            break
        if not places:
            return None  # As `os.path` is.
        spec = PathFinder.find_spec(name, places)
        # A namespace package's own list would look itself up anew, under its short name.
        places = [f"{place}/{name}" for place in places if Path(place, name).is_dir()]
    if spec is None:
        raise _NotInstalled
    return spec


def _names_in(source: str, file: str) -> set[str] | None:
    """Those that it defines at its top level. None if they cannot all be seen."""
    declared: set[str] = set()
    for node in ast.walk(ast.parse(source, file)):
        if isinstance(node, ast.alias) and node.name == "*":
            return None
        if isinstance(node, ast.Global):
            declared.update(node.names)
        elif isinstance(node, ast.Name) and node.id in _DEFINES_NAMES_AS_IT_RUNS:
            return None
    symbols = symtable.symtable(source, file, "exec").get_symbols()
    names = {one.get_name() for one in symbols if one.is_assigned() or one.is_imported()}
    return None if "__getattr__" in names else names | declared
