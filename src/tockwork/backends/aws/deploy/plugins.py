"""Puts the installed plug-ins beside Tockwork's own code, since every function needs the kinds:
the API checks jobs and takes webhooks' calls, and the others run and follow them."""

import hashlib
import re
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.metadata import Distribution
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from tockwork import actions, triggers
from tockwork.backends.aws.deploy import build
from tockwork.errors import TockworkError

_PINS = build.STACK_ROOT / "infra" / "requirements.txt"
_ABOUT = ("METADATA", "entry_points.txt")


def add_plugins(target: Path, architecture: str, report: build.Report) -> str:
    """Fills a folder of packages. Gives a digest of what it added, or nothing if there are none."""
    if not (plugins := _installed()):
        return ""
    report(f"Adding the plug-ins {', '.join(f'{one.name} {one.version}' for one in plugins)}")
    required, copied = [], []
    for plugin in plugins:
        files = dict(_files_of(plugin))
        if any(name.endswith(tuple(EXTENSION_SUFFIXES)) for name in files):
            # It was compiled for this machine.
            required.append(f"{plugin.name}=={plugin.version}")
            continue
        # What was installed here has checked the jobs, and may be on no index.
        build.copy_files(files, target)
        _describe(plugin, target)
        required += plugin.requires or ()
        copied.append(plugin.name)
    if required:
        _install(required, copied, target, architecture)
    digest = hashlib.sha256()
    for name, file in build.files_under(target).items():
        digest.update(name.encode() + hashlib.sha256(file.read_bytes()).digest())
    return f"-{digest.hexdigest()[:20]}"


def _installed() -> list[Distribution]:
    added = [*actions.KINDS.added.values(), *triggers.KINDS.added.values()]
    by_name = {one.dist.name: one.dist for entries in added for one in entries if one.dist}
    return [by_name[name] for name in sorted(by_name)]


def _files_of(plugin: Distribution) -> Iterator[tuple[str, Path]]:
    for file in plugin.files or ():
        is_about_the_install = file.parts[0].endswith((".dist-info", ".pth", "..", ".egg-info"))
        if not is_about_the_install and not file.name.startswith("__editable__"):
            yield from _sources(str(file), Path(str(file.locate())))
    # An editable install lists none of its code.
    groups = actions.KINDS.group, triggers.KINDS.group
    for module in {entry.module for entry in plugin.entry_points if entry.group in groups}:
        top = module.partition(".")[0]
        if (spec := find_spec(top)) is None:
            raise TockworkError(f"The plug-in {plugin.name} lacks its module {top}. Reinstall it.")
        for place in spec.submodule_search_locations or ():
            for name, found in build.files_under(Path(place)).items():
                yield from _sources(f"{top}/{name}", found)
        if spec.origin and spec.submodule_search_locations is None:
            yield Path(spec.origin).name, Path(spec.origin)


def _sources(name: str, file: Path) -> Iterator[tuple[str, Path]]:
    # A checkout may have hidden files, such as `.env`, that no wheel would.
    if file.is_file() and not re.search(r"(^|/)(\.|__pycache__/)", name):
        yield name, file


def _describe(plugin: Distribution, target: Path) -> None:
    about = target / f"{re.sub(r'[-_.]+', '_', plugin.name).lower()}-{plugin.version}.dist-info"
    about.mkdir(parents=True)
    for name in _ABOUT:
        text = plugin.read_text(name) or plugin.read_text("PKG-INFO")
        (about / name).write_text(text or "", encoding="utf-8")


def _install(required: list[str], copied: list[str], target: Path, architecture: str) -> None:
    """They share a process with Tockwork, so they must make do with its versions."""
    with TemporaryDirectory() as scratch:
        lists = {"requirements": required, "excludes": ["tockwork", *copied]}
        for name, lines in lists.items():
            Path(scratch, name).write_text("\n".join(lines), encoding="utf-8")
        options = [f"--{name}={Path(scratch, name)}" for name in lists]
        build.install(target, architecture, *options, f"--constraints={_PINS}")
