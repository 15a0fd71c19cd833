import json

import pytest

from tests.importers.test_eventbridge import FUNCTION, PLACE, rendered
from tockwork import TockworkError

ARN = f"arn:aws:events:{PLACE}:rule/bake"
RULE = {
    "Name": "bake",
    "Arn": ARN,
    "State": "ENABLED",
    "ScheduleExpression": "cron(0 9 ? * 2-6 *)",
    "EventBusName": "default",
}
TARGET = {"Id": "oven", "Arn": FUNCTION}


def listing(*targets, **keys):
    return json.dumps({"Rules": [RULE | {"Targets": list(targets)} | keys]}, indent=2)


@pytest.mark.parametrize(
    "export",
    [
        {"Rules": [RULE | {"Targets": [TARGET]}]},
        [{"Rules": [RULE | {"Targets": [TARGET]}], "NextToken": "x"}, {"Rules": []}],
        {"Rules": [RULE], "Targets": {"bake": [TARGET]}},
        {"Rules": [RULE], "Targets": [TARGET]},
        [RULE | {"Targets": {"Targets": [TARGET]}}],
        [{"Rule": RULE, "Targets": [TARGET]}],
    ],
)
def test_a_rule_runs_in_utc_and_sends_its_scheduled_event(move, machine_in, export):
    machine_in("Europe/Oslo")
    moved = move(json.dumps(export))
    assert (list(moved.jobs), moved.times(1)) == (["bake"], ["2029-01-01T09:00"])
    assert not moved.warned("no equivalent")
    assert rendered(moved.spec.steps[0]["payload"]) == {
        "version": "0",
        "id": "run-2",
        "detail-type": "Scheduled Event",
        "source": "aws.events",
        "account": "123456789012",
        "time": "2029-01-01T09:00:00Z",
        "region": "eu-north-1",
        "resources": [ARN],
        "detail": {},
    }


def transformer(template):
    paths = {"when": "$.time", "rule": "$.resources[0]"}
    return {"InputTransformer": {"InputPathsMap": paths, "InputTemplate": template}}


@pytest.mark.parametrize(
    ("keys", "payload"),
    [
        ({"Input": '{"loaves": 3}'}, {"loaves": 3}),
        ({"Input": '{"sum": 12345678901234567.89}'}, {"sum": "12345678901234567.89"}),
        ({"InputPath": "$.detail"}, {}),
        (
            transformer('{"at": <when>, "say": "<aws.events.rule-name> <b>", "by": <rule>}'),
            {"at": "2029-01-01T09:00:00Z", "say": "bake <b>", "by": ARN},
        ),
        (transformer('"due <when>"'), "due 2029-01-01T09:00:00Z"),
    ],
)
def test_a_targets_input(move, keys, payload):
    assert rendered(move(listing(TARGET | keys)).spec.steps[0]["payload"]) == payload


def test_each_target_is_a_job_and_a_bad_one_hides_no_other(move):
    batch = {
        "Id": "mill",
        "Arn": f"arn:aws:batch:{PLACE}:job-queue/mill",
        "BatchParameters": {"JobDefinition": "grind:1", "JobName": "grind"},
    }
    stream = {"Id": "till", "Arn": f"arn:aws:kinesis:{PLACE}:stream/till"}
    bad = TARGET | {"Id": "bad", "InputPath": "$.absent"}
    moved = move(listing(TARGET, bad, batch, stream, State="DISABLED"))
    assert list(moved.jobs) == ["bake-oven", "bake-mill", "bake-till"]
    assert not any(spec.enabled for spec in moved.specs.values())
    assert moved.jobs["bake-mill"]["action"]["with"] == {
        "jobQueue": batch["Arn"],
        "jobDefinition": "grind:1",
        "jobName": "grind",
    }
    assert rendered(moved.jobs["bake-till"]["action"]["with"])["PartitionKey"] == "run-2"
    assert moved.warned("line 7", "not imported", "$.absent")


def test_an_event_pattern_beside_the_schedule_is_told(move):
    assert move(listing(TARGET, EventPattern="{}")).warned("EventPattern has no equivalent")


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (json.dumps({"Rules": [RULE]}), "list-targets-by-rule"),
        (json.dumps({"Targets": [TARGET]}), "name no rule"),
        (listing(), "has no targets"),
        (listing(TARGET, ScheduleExpression=None, EventPattern="{}"), "fires on events"),
    ],
    ids=range(4),
)
def test_a_rule_that_cannot_be_imported_names_the_cause(move, content, says):
    with pytest.raises(TockworkError, match=says):
        move(content)
