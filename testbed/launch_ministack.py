"""Starts ministack, on its own Python, so that it unpacks each layer only once.

By itself it unpacks the library's 100 MB for every instance of every function, which makes a cold
start take seconds and the clearing up afterwards minutes.
"""

import hashlib
import tempfile
import threading
import zipfile
from pathlib import Path

from ministack.app import main

extract_all = zipfile.ZipFile.extractall
unpacking = threading.Lock()


def extract_or_link(archive, path=None, *arguments, **options):
    if not Path(path or "").name.startswith("layer_"):
        extract_all(archive, path, *arguments, **options)
        return
    contents = str([(entry.filename, entry.CRC) for entry in archive.infolist()])
    shared = Path(tempfile.gettempdir(), hashlib.sha256(contents.encode()).hexdigest())
    with unpacking:
        if not shared.exists():
            extract_all(archive, shared)
    for part in shared.iterdir():
        Path(path, part.name).symlink_to(part)


if __name__ == "__main__":
    zipfile.ZipFile.extractall = extract_or_link
    main()
