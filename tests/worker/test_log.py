import threading
from types import SimpleNamespace

import pytest

from tests.worker.harness import python
from tockwork.limits import LOG_BYTES
from tockwork.worker import log as log_module
from tockwork.worker.log import Log
from tockwork.worker.masking import Masker

SECRET = "QZ7JX9KW2V"


def final_text(bench, *chunks, secrets=()):
    async def write():
        log = Log(lambda text: None, lambda: Masker(secrets))
        for chunk in chunks:
            log.write(chunk)
        return await log.close(cut_end=False)

    return bench.finish(write())


def test_a_log_at_the_limit_is_whole(bench):
    assert final_text(bench, b"x" * LOG_BYTES) == "x" * LOG_BYTES


@pytest.mark.parametrize("filler", [b".", "€".encode(), b"\xff"])
@pytest.mark.parametrize("chunks", [11, 50])
def test_a_long_log_keeps_its_head_and_tail_within_the_limit(bench, filler, chunks):
    chunk = (filler * 100_000)[:99_999]

    text = final_text(bench, b"head", *[chunk] * chunks, b"tail")

    assert (text[:4], text[-4:], text.count("left out")) == ("head", "tail", 1)
    assert LOG_BYTES * 0.99 < len(text.encode()) <= LOG_BYTES


@pytest.mark.parametrize("middle", [LOG_BYTES // 2, 3 * LOG_BYTES])
@pytest.mark.parametrize("kept", [4, 9])
def test_neither_cut_leaves_part_of_a_secret(bench, middle, kept):
    margin = b"." * (log_module._HALF - kept)
    data = margin + SECRET.encode() + b"." * middle + SECRET.encode() + margin

    text = final_text(bench, data, secrets=[SECRET])

    assert text.count("***") == 2
    assert not set(text) & set(SECRET)


@pytest.fixture
def talker(bench, monkeypatch):
    monkeypatch.setattr(log_module, "SAVE_EVERY", 0.01)
    bench.secrets["key"] = SECRET
    bench.write("""
        import os, time
        def main(ctx):
            print("one", ctx.secret("key")[:6], end="")
            while not os.path.exists("go"):
                time.sleep(0.01)
            print(ctx.secret("key")[6:], "two")
    """)
    return bench.attempt(python("main"))


def test_a_long_runs_log_is_saved_as_it_grows_with_half_a_secret_masked(bench, talker):
    task = bench.start(talker)

    bench.wait_until(lambda: "one ***" in bench.saved)
    bench.write("", "go")

    assert bench.finish(task).log == "one *** two\n"


def test_a_run_ends_only_after_the_save_that_is_under_way(bench, talker):
    saving, may_end = threading.Event(), threading.Event()

    def save_slowly(run_id, text):
        saving.set()
        may_end.wait(60)

    bench.save_log = save_slowly
    task = bench.start(talker)
    bench.wait_until(saving.is_set)
    bench.write("", "go")
    bench.wait_until(lambda: not bench.executor._running)

    assert not task.done()
    may_end.set()
    assert bench.finish(task).status == "succeeded"


def test_a_failed_save_does_not_fail_the_run(bench, talker):
    def save_to_a_full_disk(run_id, text):
        bench.write("", "go")
        raise OSError("no space")

    bench.save_log = save_to_a_full_disk

    assert bench.finish(bench.start(talker)).log == "one *** two\n"


def test_a_short_run_saves_nothing(bench, monkeypatch):
    monkeypatch.setattr(log_module, "SAVE_EVERY", 60)

    assert bench.call("print('hi')").log == "hi\n"
    assert bench.saved == []


@pytest.mark.parametrize(("slowest", "saves"), [(0, 560), (15, 72)])
def test_the_saves_of_a_log_slow_down_where_they_cost_money(monkeypatch, slowest, saves):
    timers, saved = [], []
    loop = SimpleNamespace(
        call_later=lambda seconds, call: timers.append((seconds, call)) or "timer",
        run_in_executor=lambda _, call, *arguments: call(*arguments),
    )
    monkeypatch.setattr(log_module, "asyncio", SimpleNamespace(get_running_loop=lambda: loop))
    log = log_module.Log(saved.append, lambda: Masker([]), slowest)
    while sum(seconds for seconds, _ in timers) < 14 * 60:
        log.write(b".")
        timers[-1][1]()
    assert (timers[0][0], len(saved)) == (1.5, saves)
