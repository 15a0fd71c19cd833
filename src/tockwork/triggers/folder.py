"""`folder-watch`: new and changed files in a local folder or under an S3 prefix."""

import os
import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, NotRequired

from typing_extensions import TypedDict

from tockwork.net import aws_clients
from tockwork.parsing.fields import Check
from tockwork.schedule.durations import Duration
from tockwork.schedule.instants import SECOND, from_datetime, to_iso
from tockwork.triggers import PolledKind, snapshot
from tockwork.triggers.snapshot import Versions
from tockwork.triggers.watching import Polled, PollFailed, Request, summary

FILES = 500_000
QUIET_FOR = 5 * SECOND

_S3 = "s3://"
_UNFINISHED = re.compile(
    r"(?:^|/)(?:\.|~\$)|(?:\.(?:tmp|part|partial|filepart|crdownload)|~)$", re.I
)
"""Hidden names, and those that editors, browsers and upload tools give to work in progress."""
_GLOB_TERM = re.compile(r"\*\*/|\*\*|\[[^\]/]+\]|\{[^}]*\}|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}

Wanted = Callable[[str], bool]


def _translate(glob: str) -> str:
    def term(match: re.Match[str]) -> str:
        text = match[0]
        if text[0] == "[" and text[1:]:
            return re.sub(r"^\[!", "[^", text.replace("\\", r"\\"))
        if text[0] == "{" and text[1:]:
            return f"(?:{'|'.join(map(_translate, text[1:-1].split(',')))})"
        return _WILDCARDS.get(text) or re.escape(text)

    return _GLOB_TERM.sub(term, glob)


def _matcher(pattern: str) -> Wanted:
    anywhere = "" if "/" in pattern else "**/"
    try:
        glob = re.compile(_translate(anywhere + pattern.removeprefix("./")), re.I | re.DOTALL)
    except re.error as error:
        raise ValueError(f"this is not a pattern such as *.csv: {error.msg}") from None
    if _UNFINISHED.search(pattern.removeprefix("./")):
        return lambda name: glob.fullmatch(name) is not None
    return lambda name: glob.fullmatch(name) is not None and not _UNFINISHED.search(name)


def _check_path(path: str) -> None:
    if not path.strip() or ("://" in path and not re.match(r"s3://[\w.-]+(/|$)", path)):
        raise ValueError("give a folder, or s3://bucket/prefix")
    if "*" in path:
        raise ValueError("give only the folder here, and wildcards in `pattern`")


class Fields(TypedDict):
    path: Annotated[str, Check(_check_path)]
    pattern: NotRequired[Annotated[str, Check(_matcher)]]
    quietFor: NotRequired[Duration]
    role: NotRequired[str]


def check(fields: Fields) -> None:
    if "role" in fields and not fields["path"].startswith(_S3):
        raise ValueError("`role` goes with an s3:// path")


def check_backend(fields: Fields, backend: str) -> None:
    if backend == "aws" and not fields["path"].startswith(_S3):
        raise ValueError("on AWS there is no lasting folder to watch; give s3://bucket/prefix")


def grants(fields: Fields) -> list[aws_clients.Grant]:
    if "role" in fields:
        return aws_clients.role_grant(fields)
    bucket = fields["path"].split("/")[2]
    return aws_clients.grant("s3:ListBucket", bucket, "arn:${AWS::Partition}:s3:::")


def source(job: str, fields: Fields) -> str:
    return f"{job} {fields['path'].rstrip('/')} {fields.get('pattern', '*')}"


def poll(request: Request) -> Polled:
    wanted = _matcher(request.fields.get("pattern", "*"))
    watch = _poll_s3 if request.fields["path"].startswith(_S3) else _poll_folder
    return watch(request, wanted)


def _poll_s3(request: Request, wanted: Wanted) -> Polled:
    bucket, _, prefix = request.fields["path"].removeprefix(_S3).rstrip("/").partition("/")
    prefix += "/" if prefix else ""

    def objects() -> Iterator[tuple[str, str]]:
        s3 = aws_clients.client("s3", role=request.fields.get("role"))
        for page in s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix):
            for one in page.get("Contents", ()):
                name = one["Key"].removeprefix(prefix)
                if not one["Key"].endswith("/") and wanted(name):
                    tag = one["ETag"].strip('"')[:12]
                    yield name, f"{from_datetime(one['LastModified'])} {one['Size']} {tag}"

    try:
        files = _collect(objects())
    except aws_clients.errors() as error:
        raise PollFailed(f"s3://{bucket} cannot be listed: {aws_clients.explain(error)}") from None
    if request.position is None:
        return Polled([], snapshot.baseline(request, files))
    # S3 lists an object only once it is whole.
    return _compare(
        request,
        files,
        lambda name: {
            "path": f"{_S3}{bucket}/{prefix}{name}",
            "bucket": bucket,
            "key": prefix + name,
        },
    )


def _poll_folder(request: Request, wanted: Wanted) -> Polled:
    root = Path(request.folder or ".").absolute() / Path(request.fields["path"]).expanduser()
    skipped: list[str] = []
    links: list[str] = []
    try:
        device = root.stat().st_dev
        files = _collect(_walk(str(root), wanted, skipped, links))
    except OSError as error:
        raise PollFailed(f"The folder {root} cannot be read: {error.strerror}.") from None
    note = summary(
        [f"Left out {name!r}, which cannot be read." for name in skipped]
        + [f"Left out {name!r}, which is a link to a folder." for name in sorted(links)]
    )
    position = request.position
    if position and position["root"] != str(root):
        position = request.position = _moved(position, files, str(root), device)
    if position is None:
        start = snapshot.baseline(request, files, root=str(root), device=device, changing={})
        return Polled([], start, note=note)

    seen = position["seen"]
    if seen and not files and device != position["device"]:
        raise PollFailed(f"The folder {root} is empty, and its drive seems not to be mounted.")
    if skipped:
        files |= {name: seen[name] for name in seen if name.startswith(tuple(skipped))}
    changing = {} if request.trial else _hold_back(request, files)
    polled = _compare(request, files, lambda name: {"path": str(root / name)})
    passed = polled.position["seen"]
    changing = {name: since for name, since in changing.items() if passed.get(name) != since[0]}
    polled.position |= {"device": device, "changing": changing}
    polled.note = note
    return polled


def _moved(position: Any, files: Versions, root: str, device: int) -> Any:
    """The position after the job has moved, as in a restore. A copy need not keep a file's time,
    so a name that was seen counts as unchanged. A folder that has none of them is another one."""
    known = {name: version for name, version in files.items() if name in position["seen"]}
    seen = files if position["seen"] and not known else known
    return position | {"root": root, "device": device, "seen": seen, "changing": {}}


def _hold_back(request: Request, files: Versions) -> dict[str, list[Any]]:
    """Returns each changed file's version and when that was first seen. Changes newer than
    `quietFor` are undone in `files`. A file's own times would not do: copies keep old ones, and a
    file server has its own clock."""
    seen, changing = request.position["seen"], {}
    for name in snapshot.changed(seen, files):
        version, since = request.position["changing"].get(name, (None, 0))
        still = version == files[name] and since <= request.now
        changing[name] = [files[name], since if still else request.now]
        if not still or request.now - since < request.fields.get("quietFor", QUIET_FOR):
            del files[name]
            if name in seen:
                files[name] = seen[name]
    return changing


def _compare(request: Request, files: Versions, place: Callable[[str], dict[str, str]]) -> Polled:
    def describe(name: str, earlier: str | None) -> dict[str, Any]:
        modified, size, *_ = files[name].split()
        return {
            "change": snapshot.created_or_updated(earlier),
            **place(name),
            "relativePath": name,
            "name": name.rpartition("/")[2],
            "size": int(size),
            "modifiedAt": to_iso(int(modified)),
        }

    news = snapshot.changed(request.position["seen"], files)
    for name in sorted(news, key=lambda name: (int(files[name].split()[0]), name)):
        files[name] = files.pop(name)  # Oldest first.
    return snapshot.compare(request, files, describe, ("created", "updated"))


def _collect(files: Iterator[tuple[str, str]]) -> Versions:
    collected = dict(islice(files, FILES + 1))
    if len(collected) > FILES:
        raise PollFailed(f"More than {FILES:,} files match. Narrow `path` or `pattern`.")
    return collected


def _walk(
    root: str, wanted: Wanted, skipped: list[str], links: list[str]
) -> Iterator[tuple[str, str]]:
    folders = [""]
    while folders:
        folder = folders.pop()
        try:
            entries = list(os.scandir(f"{root}/{folder}"))
        except OSError:
            if not folder:
                raise
            skipped.append(folder)
            continue
        for entry in entries:
            name = folder + entry.name
            try:
                if entry.is_dir(follow_symlinks=False):
                    folders.append(name + "/")
                elif entry.is_symlink() and entry.is_dir():
                    if not _UNFINISHED.search(name):
                        links.append(name)
                elif wanted(name) and entry.is_file():
                    name.encode()  # A name that is not UTF-8 has no place in JSON.
                    status = entry.stat()
                    modified, finer = divmod(status.st_mtime_ns, 1_000_000)
                    yield name, f"{modified} {status.st_size} {finer}"
            except FileNotFoundError:
                continue
            except (OSError, UnicodeEncodeError):
                skipped.append(name)


KIND = PolledKind(
    name="folder-watch",
    fields=Fields,
    source=source,
    poll=poll,
    check=check,
    check_backend=check_backend,
    grants=grants,
)
