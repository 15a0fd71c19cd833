"""An archive that is taken during a burst restores whole, on either back end."""

from contextlib import ExitStack, closing
from itertools import count

import pytest

from testbed.services import Telegram
from testbed.stream import Stream
from tests.backends.aws.account import TABLE
from tests.scenarios.aws_backend import AwsBackend
from tests.scenarios.local_backend import LocalBackend
from tockwork.backends.aws.snapshot import DynamoSnapshots
from tockwork.errors import Conflict

BURST = """
    list: { action: { kind: value, value: '{{ $input }}' } }
    each:
      schedule: { kind: afterParent, parent: list, forEach: $parent.items }
      concurrency: 2
      steps:
        - { kind: wait, for: 1s }
        - { kind: wait, for: 1s }
        - { kind: value, value: '{{ $item }}' }
    total:
      schedule: { kind: afterAll, parents: each }
      action: { kind: value, value: '{{ $parents.each | sum }}' }
    stuck: { concurrency: 1, action: *held }
    flaky: { retry: { delays: [1h] }, action: { kind: http, url: '{{ $vars.api }}/flaky' } }
    approve: { action: { kind: callback } }
    hourly: { schedule: '@hourly' }
    hook: { trigger: { kind: webhook } }
    remind: { action: { kind: value, value: '{{ $input }}' } }
    reply:
      trigger: { kind: telegram-watch, secret: BOT, chats: 7, baseUrl: 'BASE' }
      action: { kind: value, value: '{{ $input.text }}' }
    """


@pytest.fixture
def make(request, tmp_path, service, monkeypatch):
    """Makes back ends. Their snapshots have small pages, so that much happens between them."""
    monkeypatch.setattr("tockwork.backends.local.snapshot.ROWS_PER_PAGE", 12)
    monkeypatch.setattr("tockwork.backends.aws.snapshot.ITEMS_PER_SCAN", 12)
    numbers = count()

    def make(kind):
        (folder := tmp_path / str(next(numbers))).mkdir()
        if kind == "local":
            return stack.enter_context(closing(LocalBackend(folder, service)))
        account = request.getfixturevalue("account")
        backend = stack.enter_context(closing(AwsBackend(folder, account, service)))
        add_stream(backend, account, monkeypatch)
        return backend

    with ExitStack() as stack:
        yield make


def add_stream(backend, account, monkeypatch):
    """moto's own stream has one shard, and the wall clock's times."""
    stream, relay = Stream(lambda: backend.now * 1000), backend.meter._on_write
    backend.meter._on_write = lambda *images: [relay(*images), stream.record(*images)]
    monkeypatch.setattr("tockwork.backends.aws.versions.microseconds", lambda: backend.now * 1000)
    monkeypatch.setattr(
        account.dynamodb, "describe_table", lambda **_: {"Table": {"LatestStreamArn": "stream"}}
    )
    backend._api.backend.engine.store.snapshots = DynamoSnapshots(
        account.dynamodb, TABLE, lambda: stream, backend._pass_time
    )


def statuses(backend, job):
    return [run["status"] for run in backend.runs(job)]


@pytest.mark.parametrize("kinds", ["local local", "local aws", "aws local"])
def test_an_archive_from_a_burst_goes_on_where_it_was_taken(make, kinds, service, tmp_path):
    source, target = map(make, kinds.split())
    archive = tmp_path / "archive"
    service.answer("/flaky", 500, 200)
    with Telegram(lambda: max(source.now, target.now)) as bot:
        source.client.set_secret("BOT", bot.token)
        source.apply(BURST.replace("BASE", bot.url))
        source.wait("1s")
        bot.send("before")
        source.wait("1m")
        hook = source.client.hook("hook")["url"]
        source.client.run("remind", "later", at="2027-03-01T12:00", key="booking")
        for job in ("flaky", "approve", "stuck", "stuck"):
            source.run(job)
            source.wait("1s")
        root = source.run("list", {"items": [*range(10)], "padding": "x" * 5000})
        source.wait("3s")

        saved = source.client.backup(
            archive, with_secrets=True, on_progress=lambda text: source.wait("1s")
        )
        assert (saved["jobs"], saved["secrets"], saved["warnings"]) == (10, 1, [])
        moved_on = statuses(source, "each").count("succeeded")

        target.now = source.now
        target.client.restore(archive)
        finished = {run["id"] for run in target.runs() if run["finishedAt"]}
        assert 0 < statuses(target, "each").count("succeeded") < moved_on
        bot.send("after")
        target.wait("5m")
        assert target.executed == []

        target.client.release()
        target.wait("5m")
        assert target.outputs("reply") == ["before", "after"]
        target.client.delete("reply")

    assert target.outputs("total") == [45]
    assert target.client.pipeline(root["id"])["status"] == "succeeded"
    assert target.client.get_run(root["id"])["output"]["padding"] == "x" * 5000
    assert statuses(target, "stuck") == ["interrupted", "running"]
    target.release()
    target.client.answer(target.only_run("approve")["id"], "yes")
    assert target.post(hook, {})[0] == 202
    target.wait("4h")
    assert (target.outputs("approve"), target.outputs("remind")) == (["yes"], ["later"])
    assert statuses(target, "flaky") == ["failed", "succeeded"]
    assert target.slots("hourly") == [f"{hour:02}:00 succeeded" for hour in range(9, 13)]
    assert finished.isdisjoint(target.executed)


KEYED = """
    sync:
      per: $input
      remember: true
      limits: [crm]
      steps:
        - { kind: wait, for: 1s }
        - { kind: value, value: '{{ ($previous or 0) + 1 }}' }
    digest: { action: { kind: value, value: '{{ $input }}' } }
    """


@pytest.mark.parametrize("kinds", ["local local", "aws local"])
def test_keys_limits_and_schedules_made_at_run_time_go_on(make, kinds, tmp_path):
    source, target = map(make, kinds.split())
    source.apply(KEYED, settings={"limits": {"crm": {"rate": "1/s", "concurrency": 2}}})
    source.client.put_schedule("digest", key="ada", schedule="0 9 * * *", input="for Ada")
    for key in "abcabcabc":
        source.client.run("sync", key)
    source.wait("3s")
    source.client.backup(tmp_path / "archive", on_progress=lambda text: source.wait("1s"))
    target.now = source.now
    target.client.restore(tmp_path / "archive")
    assert "queued" in statuses(target, "sync")
    target.client.release()
    target.wait("1h")
    counted = sorted((run["input"], run["output"]) for run in target.runs("sync"))
    assert counted == [(key, number) for key in "abc" for number in (1, 2, 3)]
    assert target.outputs("digest") == ["for Ada"]
    assert [*target.client.revisions("sync")] == [*source.client.revisions("sync")]


def test_an_interrupted_restore_does_nothing_until_it_is_repeated(make, tmp_path, monkeypatch):
    source, target = make("local"), make("local")
    source.apply(BURST.replace("telegram-watch, secret: BOT, chats: 7, baseUrl: 'BASE'", "webhook"))
    source.run("list", {"items": [*range(10)], "padding": ""})
    source.wait("3s")
    source.client.backup(archive := tmp_path / "archive")
    monkeypatch.setattr("tockwork.api.archive_schemas.ENTRIES_PER_REQUEST", 5)
    monkeypatch.setattr("tockwork.client.restoring._ACTIVATED_AT_ONCE", 1)
    target.now = source.now
    for step in ("Loading: 30", "Scheduling what is unfinished: 2"):

        def interrupt(text, step=step):
            target.wait("1m")
            if text == step:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            target.client.restore(archive, on_progress=interrupt)
    with pytest.raises(Conflict, match="not complete"):
        target.client.release()
    with pytest.raises(Conflict, match="not complete"):
        target.client.backup(tmp_path / "half")
    source.wait("1s")
    source.client.backup(other := tmp_path / "other")
    with pytest.raises(Conflict, match="another archive"):
        target.client.restore(other)
    target.client.restore(archive)
    target.client.release()
    target.wait("5m")
    assert target.outputs("total") == [45]
    with pytest.raises(Conflict, match="has data"):
        target.client.restore(archive)


def test_a_move_to_aws_says_what_does_not_carry_over(make, tmp_path):
    source, target = make("local"), make("aws")
    source.apply("long: {timeout: 2h}\nhook: {trigger: {kind: webhook}}")
    source.client.set_secret("KEY", "a secret value")
    hook = source.client.hook("hook")["url"]
    source.client.backup(tmp_path / "archive")
    warnings = "\n".join(target.client.restore(tmp_path / "archive")["warnings"])
    for expected in ("set them again: KEY", "new tokens", "Deploy your", "long: timeout"):
        assert expected in warnings
    assert target.post(hook, {})[0] == 401


def test_there_is_one_backup_at_a_time_and_one_that_is_abandoned_ends(make, tmp_path):
    source = make("local")
    assert source.send("POST", "/v1/backups", {}, b"")[0] == 200
    with pytest.raises(Conflict, match="another backup"):
        source.client.backup(tmp_path / "archive")
    source.wait("5m")
    assert source.client.backup(tmp_path / "archive")["runs"] == 0


def test_data_that_a_run_gives_up_during_the_backup_is_in_the_archive(make, tmp_path):
    source, target = make("local"), make("local")
    source.apply(
        """
        long:
          steps:
            - { name: first, kind: value, value: '{{ $input }}' }
            - { kind: wait, for: 1s }
            - { kind: value, value: '{{ $steps.first }}' }
        """
    )
    source.run("long", "x" * 5000)
    saved = source.client.backup(tmp_path / "archive", on_progress=lambda text: source.wait("1s"))
    assert (saved["warnings"], statuses(source, "long")) == ([], ["succeeded"])
    target.client.restore(tmp_path / "archive")
    assert statuses(target, "long") == ["running"]
    target.client.release()
    target.wait("1m")
    assert target.only_run("long")["output"] == "x" * 5000
