import pytest

from tockwork.worker.process.prefetch import MOST_CALLS, Streak


@pytest.mark.parametrize(
    ("calls", "seconds", "wanted"),
    [(31, 0, 0), (40, 0, 20), (5000, 0.00001, MOST_CALLS), (5000, 0.0012, 4), (5000, 0.01, 0)],
)
def test_prefetching_grows_with_the_streak_and_shrinks_with_the_calls_time(calls, seconds, wanted):
    streak = Streak()
    for _ in range(calls):
        streak.add(seconds)
    assert streak.worth_prefetching == wanted
    streak.end()
    assert streak.worth_prefetching == 0
