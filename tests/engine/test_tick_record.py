"""A damaged tick record on SQLite. DynamoDB's is in tests/backends/aws/test_bursts.py."""

from testbed.backend import START
from tockwork.engine.commands import tick
from tockwork.engine.queries import installation
from tockwork.engine.records import TICK_KEY
from tockwork.schedule.instants import MINUTE


def test_it_is_replaced_and_no_slot_is_lost_or_repeated(backend):
    backend.apply({"a": {"schedule": "* * * * *"}})
    backend.wait("150s")
    backend.engine.store._rows("UPDATE items SET body = '{' WHERE pk = ? AND sk = ?", TICK_KEY)
    tick.tick(backend.engine)
    backend.wait("3m")
    assert [one.started_at - START for one in backend.started] == [n * MINUTE for n in range(1, 6)]
    assert installation.overview(backend.engine).mark.replaced_at == START + 150_000
