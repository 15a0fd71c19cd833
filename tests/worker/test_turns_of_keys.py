"""The keys of one job take turns for the room that the local server gives that job."""

from tests.worker.test_capacity import HTTP, Rig
from tockwork.engine.commands import control


def test_one_customer_s_backlog_does_not_hold_up_another(tmp_path):
    rig = Rig(tmp_path, descriptors=256)
    rig.run({"sync": HTTP | {"per": "$input"}}, times=0)
    with rig.engine.store.batch():
        runs = [control.run_now(rig.engine, "sync", one) for one in ["loud"] * 100 + ["quiet"]]
    started = []
    while rig.turns():
        started += rig.work
        rig.end()
    rig.close()
    assert started.index(runs[-1].key) <= 2
    started.remove(runs[-1].key)
    assert started == [run.key for run in runs[:-1]]
