"""When the starts under a rate count from, and the order of a key's debounced runs."""

import pytest

from tockwork.engine.changes import Hint
from tockwork.engine.commands import catalog, control
from tockwork.engine.commands.dispatch import dispatch


def starts_with(backend, durations):
    catalog.save_settings(backend.engine, {"limits": {"api": {"rate": "1/s"}}})
    backend.apply("call: {limits: api}")
    backend.outcomes["call"] = None
    for _ in durations:
        control.run_now(backend.engine, "call")
    for duration in durations:
        while not backend.held:
            backend.wait("1ms")
        backend.wait(f"{duration}ms")
        backend.finish()
    return [attempt.started_at for attempt in backend.started]


def test_a_slow_request_keeps_its_distance_even_after_another_slow_one(backend):
    first, second, third = starts_with(backend, [280, 170, 10])
    assert second > first + 280 + 1000 and third > second + 170 + 1000


@pytest.mark.parametrize("duration", [5, 200, 500])
def test_like_runs_reach_nine_tenths_of_the_rate(backend, duration):
    starts = starts_with(backend, [duration] * 35)
    assert 5000 < starts[-1] - starts[-6] < 5000 / 0.9


def test_a_debounced_run_is_not_overtaken_when_its_hint_is_late(backend):
    backend.apply("index: {debounce: 1s, concurrency: 1}")
    engine, runs = backend.engine, []
    for _ in range(2):
        runs.append(control.run_now(engine, "index", debounced=True))
        dispatch(engine, Hint(backend.now, runs[-1].key))
        backend.now += 5000
    assert dispatch(engine, Hint(backend.now, runs[1].key)) is None
    backend.wait()
    assert [attempt.run_id for attempt in backend.started] == [run.id for run in runs]
