"""The CPU time of every command, route, action and watcher, at one size and at ten times it.

The rows are the worst of each group. `python -m benchmarks.wide [GROUP...]` prints every figure.
"""

from collections.abc import Collection, Iterator
from concurrent.futures import ProcessPoolExecutor

from benchmarks.rows import Row
from benchmarks.wide import actions, commands, routes, watchers
from benchmarks.wide.installation import Costs, installation

SMALL, LARGE = 1000, 10_000
GROUPS = ("routes", "commands", "actions", "watchers")

_ON_A_SERVER = {"routes": routes, "commands": commands, "actions": actions}
_COSTLIEST = 3
_LEAST_SECONDS = 0.05
"""A ratio of smaller times than this is mostly noise."""


def measure(groups: Collection[str] = GROUPS) -> tuple[dict[str, Costs], dict[str, Costs]]:
    """At the small size and the large, side by side, since only CPU time is counted."""
    served = [group for group in _ON_A_SERVER if group in groups]
    with ProcessPoolExecutor(2) as pool:
        large, small = (pool.submit(_on_a_server, size, served) for size in (LARGE, SMALL))
        polls = pool.map(watchers.measure, (SMALL, LARGE) if "watchers" in groups else ())
        both = small.result(), large.result()
        for costs, polled in zip(both, polls, strict=False):
            costs["watchers"] = polled
    return both


def _on_a_server(size: int, groups: list[str]) -> dict[str, Costs]:
    if not groups:
        return {}
    with installation(size) as site:
        return {group: _ON_A_SERVER[group].measure(site) for group in groups}


def rows() -> Iterator[Row]:
    small, large = measure()
    for group in GROUPS:
        yield from _worst(group, small[group], large[group])


def _worst(group: str, small: Costs, large: Costs) -> Iterator[Row]:
    def detail(name: str) -> str:
        return f"{1000 * large[name]:,.0f} ms; {1000 * small[name]:,.0f} ms at a tenth of the size"

    for name in sorted(large, key=large.__getitem__, reverse=True)[:_COSTLIEST]:
        yield Row(f"Costliest {group}: CPU time of {name}", large[name], " s", detail(name))
    ratios = {name: cost / small[name] for name, cost in large.items() if cost >= _LEAST_SECONDS}
    name = max(ratios, key=ratios.__getitem__)
    steepest = f"The steepest of {len(large)} cases of {group}: CPU time, against a tenth"
    yield Row(steepest, ratios[name], "x", f"{name}: {detail(name)}", must=15)
