"""Saves and runs one action, as a job would."""

import asyncio
import json
import time

import msgspec
from pydantic import TypeAdapter

from tockwork import actions
from tockwork.actions.attempt import Attempt
from tockwork.actions.step import Step
from tockwork.expressions import Scope, check_template
from tockwork.worker.process.commands import Commands

HOSTILE = [
    "$(touch pwned)",
    "`touch pwned`",
    "; touch pwned #",
    "'; touch pwned; '",
    '"; touch pwned; "',
    "a\ntouch pwned\n",
    "x\nEOF\ntouch pwned\r\n",
    "x[$(touch pwned)]",
    "{{ $secrets.KEY }} {% raw %} {{ 7 * 7 }}",
    "../../etc/passwd",
    "two  words\t*",
    "$HOME ${HOME} ~ !! \\",
    "a&b=c?d#e%2F+@:",
    "päivä 😀",
    "-n",
    "",
]


def save(kind, **written):
    declared = actions.kind(kind)
    fields = TypeAdapter(declared.fields).validate_python(written, extra="forbid")
    check_template(fields)
    declared.check(fields)
    return json.loads(json.dumps(fields))


class Run:
    """`data` is what the run has: `input`, `parent` and so on."""

    def __init__(self, kind, written, *, folder=None, secrets=None, attempt=1, index=0, **data):
        self.kind, self.fields = kind, save(kind, **written)
        self.logged = []
        texts = {name: json.dumps(value) for name, value in data.items()}
        secret = (secrets or {}).get
        self.step = Step(
            Attempt(
                run_id=f"run{attempt}",
                job="report",
                attempt=attempt,
                trigger="manual",
                scheduled_for=1_800_000_000_000,
                started_at=1_800_000_000_000,
                first_run_id="run1",
                parent_run=None,
                zone="UTC",
                folder=folder and str(folder),
                steps=(),
                timeout=300_000,
                data=texts,
            ),
            Scope(texts, run={}, zone="UTC", secret=secret),
            index,
            time.monotonic() + 300,
            self.logged.append,
            secret,
            self,
        )

    async def run_command(self, command, stdout, stderr):
        commands = Commands(guarded=True)
        try:
            return await commands.run(command, stdout, stderr, lambda: None)
        finally:
            await commands.close()

    @property
    def log(self):
        return "".join(self.logged)

    async def start(self):
        output = await actions.kind(self.kind).run(self.fields, self.step)
        assert msgspec.json.decode(json.dumps(output, allow_nan=False)) == output
        return output

    def finish(self):
        return asyncio.run(self.start())

    def cancel_when(self, condition):
        async def cancel():
            task = asyncio.create_task(self.start())
            async with asyncio.timeout(60):
                while not condition() and not task.done():
                    await asyncio.sleep(0.01)
                task.cancel()
                await asyncio.wait([task])
            assert task.cancelled()

        asyncio.run(cancel())


def run(kind, written, **given):
    return Run(kind, written, **given).finish()
