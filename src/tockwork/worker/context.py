"""The `ctx` that a job's function receives, and how its result becomes JSON."""

import os
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import cached_property
from typing import Any

import msgspec

from tockwork.errors import NotFound, TockworkError, TooLarge
from tockwork.limits import DATA_BYTES, MB
from tockwork.parsing.data import Parents, is_placeholder, read_data
from tockwork.schedule.instants import to_datetime

DATA = ("input", "parent", "failures", "previous", "key")
"""How the names begin of the data that a function can read."""


class Context:
    """What a job's function knows about its run. Tests build one with `tockwork.testing`."""

    def __init__(
        self,
        job: str,
        run_id: str,
        attempt: int,
        scheduled_for: int,
        data: Mapping[str, str],
        secret: Callable[[str], str | None],
        fetch_parent: Callable[[], str] | None = None,
    ) -> None:
        self.job = job
        self.run_id = run_id
        self.attempt = attempt
        self._scheduled_for = scheduled_for
        self._data = data
        self._secret = secret
        self._fetch_parent = fetch_parent

    @property
    def scheduled_for(self) -> datetime:
        """The time that the run is for, in UTC. A backfill or a rerun has its slot's time."""
        return to_datetime(self._scheduled_for)

    @cached_property
    def input(self) -> Any:
        """The run's input; None for a scheduled run."""
        return msgspec.json.decode(self._data.get("input", "null"))

    @cached_property
    def parent(self) -> Any:
        """The parent's output; None without a parent."""
        text = self._fetch_parent() if self._fetch_parent else self._data.get("parent")
        return read_data(text or "null", "ctx.parent")

    @cached_property
    def parents(self) -> Mapping[str, Any]:
        """A join's parents' outputs by job. A parent that is gathered has a list."""
        parents = Parents(self._data)
        texts = (text for name, text in self._data.items() if name.startswith("parents."))
        # An output that was too large must fail only the code that reads it.
        return parents if any(map(is_placeholder, texts)) else dict(parents)

    @cached_property
    def failures(self) -> list[dict[str, Any]]:
        """For a join with `on: completed`, the runs that did not succeed."""
        failures: list[dict[str, Any]] = read_data(self._data.get("failures", "[]"), "failures")
        return failures

    @cached_property
    def key(self) -> str | None:
        """The value of the job's `per`, or else the key of the run's schedule or reminder."""
        key: str | None = msgspec.json.decode(self._data.get("key", "null"))
        return key

    @cached_property
    def previous(self) -> Any:
        """With `remember`, the output of the last success. None before the first."""
        return read_data(self._data.get("previous", "null"), "ctx.previous")

    def secret(self, name: str) -> str:
        """The secret's value, which is masked in this run's log, output and error."""
        value = self._secret(name)
        if value is None:
            raise NotFound(f"secret {name!r} is not set: add it with `tockwork secret set {name}`")
        return value

    def __repr__(self) -> str:
        return f"Context(job={self.job!r}, run_id={self.run_id!r}, attempt={self.attempt})"


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "model_dump"):  # pydantic
        return value.model_dump(mode="json")
    if hasattr(value, "tolist"):  # NumPy
        return value.tolist()
    for base in (int, float):
        if isinstance(value, base):
            return base(value)
    if isinstance(value, str):
        return "".join(value)
    raise TypeError(f"it contains an object of type {type(value).__name__}")


_encode = msgspec.json.Encoder(enc_hook=_plain, decimal_format="number").encode


def encode_output(value: Any) -> bytes:
    try:
        output = _encode(value)
    except RecursionError:
        raise TockworkError("the output is not JSON: it contains itself, or is too deep") from None
    except Exception as error:
        raise TockworkError(f"the output is not JSON: {error}") from None
    if len(output) > DATA_BYTES:
        raise TooLarge(
            f"the output is {len(output):,} bytes of JSON, over the limit of {DATA_BYTES // MB} MB:"
            " store the data elsewhere and return its address"
        )
    return output
