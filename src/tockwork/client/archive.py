"""An archive as a file: gzipped lines of JSON, which are a header, the entries and a trailer.

It is read and written as a stream. The trailer has the digest of all that comes before it.
"""

import gzip
import hashlib
import io
import os
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO, Literal

import msgspec
from msgspec import Struct

from tockwork.api.archive_schemas import Content, Entry
from tockwork.engine.records import FORMAT
from tockwork.errors import TockworkError
from tockwork.limits import MB

_START = b'{"tockworkArchive":'
_LONGEST_LINE = 4 * MB
_BUFFER_BYTES = MB // 4
"""A call to gzip costs as much as compressing a record does."""


class _Format(Struct, rename={"format": "tockworkArchive"}):
    format: int
    """Of its records."""


class Header(_Format, rename="camel"):
    backend: Literal["local", "aws"]
    taken_at: str
    secrets_left_out: list[str]


class _Trailer(Entry, tag="end"):
    sha256: str


_encode = msgspec.json.Encoder().encode
_decode: Callable[[bytes], Content | _Trailer] = msgspec.json.Decoder(Content | _Trailer).decode


def check_replaceable(path: Path) -> None:
    if not path.parent.is_dir():
        raise TockworkError(f"There is no folder {path.parent}.")
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    if path.is_file():
        with path.open("rb") as file:
            if _is_archive(file):
                return
    raise TockworkError(f"{path} exists and is not an archive, so it is not replaced.")


@contextmanager
def writing(path: Path, header: Header) -> Iterator[Callable[[Content], None]]:
    """The file appears only once it is whole, and only its owner can read it."""
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=".tockwork-backup-")
    digest = hashlib.sha256()
    try:
        with os.fdopen(descriptor, "wb") as file:
            compressor = gzip.GzipFile("", "wb", compresslevel=3, fileobj=file)
            with io.BufferedWriter(compressor, _BUFFER_BYTES) as packed:

                def write(entry: Struct) -> None:
                    line = _encode(entry) + b"\n"
                    digest.update(line)
                    packed.write(line)

                write(header)
                yield write
                write(_Trailer(digest.hexdigest()))
            file.flush()
            os.fsync(descriptor)
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)


class Reader:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.digest = ""
        """Known once all the entries have been read."""
        if not file.seekable():
            raise TockworkError(f"{file.name} is read more than once, so it must be a file.")
        if not _is_archive(file):
            raise TockworkError(f"{file.name} is not a Tockwork archive, or is damaged.")
        with self._reading() as lines:
            first = next(lines)
            if (found := msgspec.json.decode(first, type=_Format).format) > FORMAT:
                raise TockworkError(
                    f"{file.name} is from a newer Tockwork (format {found}); upgrade to restore it."
                )
            self.header = msgspec.json.decode(first, type=Header)

    def entries(self) -> Iterator[Content]:
        """From the start. Damage is certain to be found only by reading them all."""
        with self._reading() as lines:
            digest = hashlib.sha256(next(lines))
            for line in lines:
                if not isinstance(entry := _decode(line), _Trailer):
                    digest.update(line)
                    yield entry
                elif entry.sha256 != digest.hexdigest() or next(lines, None):
                    raise self.damaged("its digest does not match")
                else:
                    self.digest = entry.sha256
                    return
            raise self.damaged("its end is missing")

    def damaged(self, cause: object) -> TockworkError:
        return TockworkError(f"{self._file.name} is damaged or truncated: {cause}.")

    @contextmanager
    def _reading(self) -> Iterator[Iterator[bytes]]:
        self._file.seek(0)
        try:
            decompressor = gzip.GzipFile(fileobj=self._file, mode="rb")
            with io.BufferedReader(decompressor, _BUFFER_BYTES) as packed:
                yield iter(partial(packed.readline, _LONGEST_LINE), b"")
        except (gzip.BadGzipFile, EOFError, zlib.error, ValueError, RecursionError) as error:
            raise self.damaged(error) from None
        except msgspec.DecodeError as error:
            raise self.damaged(error) from None


def _is_archive(file: BinaryIO) -> bool:
    try:
        with gzip.GzipFile(fileobj=file, mode="rb") as packed:
            return packed.read(len(_START)) == _START
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return False
