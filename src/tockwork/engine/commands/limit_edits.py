"""Storing `settings.limits` in the limits' own items, which are all that a claim reads."""

from collections.abc import Mapping
from typing import Any

from tockwork.engine.changes import Change
from tockwork.engine.commands import holders, limit_queues
from tockwork.engine.core import Engine
from tockwork.engine.rules import shared_limits
from tockwork.jobs.spec import Rate, parse_rate

Rules = Mapping[str, Mapping[str, Any]]
_Terms = dict[str, tuple[Rate | None, int | None]]


def declare(engine: Engine, rules: Rules) -> None:
    _store(engine, _terms(rules))


def tighten(engine: Engine, rules: Rules) -> None:
    """Declares only what is stricter than it was. For before the jobs are saved that go with these
    rules, since saving a job can start its waiting runs."""
    wanted, stricter = _terms(rules), _Terms()
    for limit in limit_queues.read(engine, wanted):
        rate, concurrency = wanted[limit.name]
        rates = filter(None, (rate, limit.rate))
        stricter[limit.name] = (
            min(rates, key=lambda one: one.starts / one.window, default=None),
            min(filter(None, (concurrency, limit.concurrency)), default=None),
        )
    _store(engine, stricter)


def _terms(rules: Rules) -> _Terms:
    return {
        name: (parse_rate(rule["rate"]) if "rate" in rule else None, rule.get("concurrency"))
        for name, rule in rules.items()
    }


def _store(engine: Engine, wanted: _Terms) -> None:
    stored = limit_queues.read(engine, wanted) if wanted else []
    if all((one.rate, one.concurrency) == wanted[one.name] for one in stored):
        return
    # Room that was kept in the old order of limits could block the new. That order is settled only
    # once all have been written, hence the second round.
    for name in [*wanted] * min(2, len(wanted)):
        for _ in engine.tries():
            (limit,), change = limit_queues.read(engine, [name]), Change()
            # Until it has a `concurrency`, a limit does not keep count of its runs.
            may_have_runs = limit.version and not limit.concurrency
            limit.waiting |= bool(limit.calls)
            (limit.rate, limit.concurrency), limit.calls = wanted[name], ()
            shared_limits.write(change, limit, engine.now())
            task = None
            if may_have_runs and limit.concurrency:
                task = holders.adopt_with_limit(engine, change, limit, engine.now())
            if engine.commit(change):
                if task:
                    holders.reconcile(engine, task)
                break
