"""The jobs of `rate_limit`, on ministack."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from benchmarks.rate_limit import flood, project, results
from benchmarks.rows import Row
from testbed.emulator import running_emulator
from testbed.stack import Stack
from tockwork.client import Client


def rows() -> Iterator[Row]:
    with (
        tempfile.TemporaryDirectory() as scratch,
        running_emulator(Path(scratch)) as emulator,
        mock.patch.dict(os.environ, AWS_ENDPOINT_URL=emulator.url),
        project() as (folder, service),
    ):
        Stack(emulator, "limited").cli("deploy", folder)
        flood(Client(stack="limited"), service)
    yield from results("on ministack", service, binding=False)
