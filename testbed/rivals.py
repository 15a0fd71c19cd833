"""Puts a rival's step exactly between an operation's reads and its write."""


def before_next_commit(backend, rival, when=lambda change: True):
    commit = backend.store.commit

    def interrupted(change):
        if when(change):
            del backend.store.commit
            rival()
        return commit(change)

    backend.store.commit = interrupted


def lose_next_answer(backend):
    """The write is made, and its repeat by the SDK reports a failed condition."""
    commit = backend.store.commit

    def answer_lost(change):
        del backend.store.commit
        assert commit(change)
        return False

    backend.store.commit = answer_lost


def take_all(backend):
    """Empties the queue, as if its messages were lost or still on their way."""
    return list(iter(lambda: backend.timer_queue.take(2**62), None))
