"""What an operator relies on: trials in the worker, the stack's policies, the manual's queries."""

import re

from testbed.services import Telegram
from testbed.tools import CHECKOUT
from testbed.waiting import eventually


def test_a_trial_of_a_watcher_or_a_notice_is_made_by_the_worker(stack):
    with Telegram() as bot:
        stack.cli("secret", "set", "BOT", input="wrong")
        trigger = {"kind": "telegram-watch", "secret": "BOT", "chats": 7, "baseUrl": bot.url}
        topic = stack.client("sns").create_topic(Name="not-granted")["TopicArn"]
        job = {"trigger": trigger, "notify": {"to": topic}, "action": {"kind": "value", "value": 1}}
        stack.apply({"tried": job | {"enabled": False}})
        assert stack.cli("test-trigger", "tried", check=False).returncode == 1
        stack.cli("secret", "set", "BOT", input=bot.token)
        eventually(
            lambda: not stack.cli("test-trigger", "tried", check=False).returncode, what="a poll"
        )
    refusal = stack.cli("test-notice", "tried", check=False)
    assert "shared-WorkerRole" in refusal.stdout + refusal.stderr


def test_starting_runs_and_reading_can_each_be_granted_alone(stack):
    stack.apply("granted: {action: {kind: value, value: 1}}")

    def allowed(policy):
        user = stack.emulator.user_with(policy, stack.outputs[f"{policy}PolicyArn"])
        commands = [("run", "granted"), ("runs",), ("schedule", "granted", "-")]
        tried = [stack.cli(*one, input="", check=False, **user) for one in commands]
        assert all("may not" in done.stderr for done in tried if done.returncode), tried
        return [one[0] for one, done in zip(commands, tried, strict=True) if not done.returncode]

    assert allowed("Run") == ["run"]
    assert allowed("Read") == ["runs"]
    assert allowed("Admin") == ["run", "runs", "schedule"]


def test_the_manuals_partiql_queries_find_something(stack):
    stack.apply("report: {action: {kind: shell, command: 'false'}}")
    stack.cli("run", "report", "--wait", check=False)
    stack.cli("run", "report", "--at", "2999-01-01")
    manual = (CHECKOUT / "docs" / "aws-queries.md").read_text()
    queries = re.findall(r"```sql\n(.*?)\n```", manual, re.S)
    assert len(queries) == 5
    for query in queries:
        statement = query.replace("TABLE", stack.outputs["TableName"])
        statement = statement.replace("20270301", "20000101")
        assert stack.client("dynamodb").execute_statement(Statement=statement)["Items"], query
