import pytest
import uvloop

from tests.worker.harness import Bench


@pytest.fixture
def new_loop():
    return uvloop.new_event_loop


@pytest.fixture
def bench(tmp_path, new_loop):
    loop = new_loop()
    faults = []
    loop.set_exception_handler(lambda _, context: faults.append(context))
    bench = Bench(tmp_path, loop)
    yield bench
    bench.finish(bench.executor.close())
    loop.close()
    assert faults == []
    assert bench.executor.waiting == 0
