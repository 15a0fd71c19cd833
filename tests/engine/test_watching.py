"""The engine's side of watchers, with polls answered by hand."""

from tockwork.engine.commands import catalog, watching
from tockwork.triggers.watching import Event, Polled

BOT = {"trigger": {"kind": "telegram-watch", "secret": "BOT", "chats": [7]}}


def answer(backend, *events, **details):
    poll = backend.held.pop()
    watching.finish(backend.engine, poll, Polled([Event(one, one) for one in events], 1, **details))
    backend.wait()
    return backend.store.get(poll.watch.key)


def test_a_job_that_joins_a_shared_source_takes_its_own_baseline(backend):
    backend.apply({"old": BOT})
    backend.wait()
    answer(backend)
    catalog.set_paused(backend.engine, "old", True)
    backend.wait("1h")
    backend.apply({"new": BOT})
    backend.wait()
    answer(backend, "backlog", more=True)
    answer(backend, "more backlog")
    backend.wait("1m")
    answer(backend, "news")
    assert [(one.job, one.data["input"]) for one in backend.started] == [("new", '"news"')]
    assert len(backend.runs("old")) == 3


def test_a_note_goes_a_day_after_it_was_last_given(backend):
    backend.apply({"a": {"trigger": BOT["trigger"] | {"every": "20h"}}})
    backend.wait()
    notes = [answer(backend, note="took a new baseline").note]
    for _ in range(2):
        backend.wait("20h")
        notes.append(answer(backend).note)
    assert notes == ["took a new baseline", "took a new baseline", None]
