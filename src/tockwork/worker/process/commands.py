"""The processes of `shell` actions."""

from collections.abc import Callable

from tockwork.actions.step import Command
from tockwork.worker.process import supervisor
from tockwork.worker.process.handles import ForkServerProcess

DESCRIPTORS_PER_COMMAND = 2
"""What a running command holds open in this process: a pipe for each of its output streams."""


class Commands:
    """If `guarded`, its commands end with this process, however that ends."""

    def __init__(self, *, guarded: bool) -> None:
        self._fork_server = ForkServerProcess() if guarded else None

    async def run(
        self, command: Command, stdout: int, stderr: int, begin: Callable[[], None]
    ) -> int:
        begin()
        run = self._fork_server.run_command if self._fork_server else supervisor.run_here
        return await run(command, stdout, stderr)

    async def close(self) -> None:
        if self._fork_server:
            await self._fork_server.close()
