import json

import pytest
from botocore.session import get_session
from botocore.validate import validate_parameters

from tockwork import TockworkError
from tockwork.expressions import Scope, render, run_facts
from tockwork.schedule.instants import HOUR, from_iso

PLACE = "eu-north-1:123456789012"
FUNCTION = f"arn:aws:lambda:{PLACE}:function:bake"
ARN = f"arn:aws:scheduler:{PLACE}:schedule/default/bake"


def schedule(expression="cron(0 9 * * ? *)", target=None, **keys):
    return {
        "Arn": ARN,
        "Name": "bake",
        "ScheduleExpression": expression,
        "Target": {"Arn": FUNCTION, **(target or {})},
        **keys,
    }


def export(*schedules):
    return json.dumps(schedules, indent=2)


def rendered(value):
    run = run_facts(
        run_id="run-2",
        job="bake",
        attempt=2,
        trigger="schedule",
        scheduled_for=from_iso("2029-01-01T09:00Z"),
        started_at=None,
        parent_run=None,
    )
    return render(value, Scope({}, run=run, zone="Asia/Tokyo"))


@pytest.mark.parametrize(
    ("fields", "dates"),
    [
        ("? * 1 *", "2029-01-07 2029-01-14 2029-01-21"),
        ("? * 7 *", "2029-01-06 2029-01-13 2029-01-20"),
        ("? * L *", "2029-01-06 2029-01-13 2029-01-20"),
        ("? * 6-1 *", "2029-01-05 2029-01-06 2029-01-07"),
        ("? * 4/2 *", "2029-01-03 2029-01-05 2029-01-10"),
        ("? * */3 *", "2029-01-03 2029-01-06 2029-01-07"),
        ("? * tue,5 *", "2029-01-02 2029-01-04 2029-01-09"),
        ("? * 2#1 *", "2029-01-01 2029-02-05 2029-03-05"),
        ("? * 1L *", "2029-01-28 2029-02-25 2029-03-25"),
        ("LW 3-5 ? *", "2029-03-30 2029-04-30 2029-05-31"),
        ("L-2 * ? *", "2029-01-29 2029-02-26 2029-03-29"),
        ("6W * ? *", "2029-01-05 2029-02-06 2029-03-06"),
        ("1/20 * ? *", "2029-01-01 2029-01-21 2029-02-01"),
        ("31 DEC ? 2030-2031", "2030-12-31 2031-12-31"),
        ("1 1 ? 2030,2033", "2030-01-01 2033-01-01"),
        ("1 1 ? 2030/4", "2030-01-01 2034-01-01 2038-01-01"),
    ],
)
def test_cron(move, fields, dates):
    moved = move(export(schedule(f"cron(0 9 {fields})")))
    assert moved.times() == [f"{date}T09:00" for date in dates.split()]


def test_years_are_local_and_meet_the_start_and_end_dates(move):
    keys = {"ScheduleExpressionTimezone": "Asia/Tokyo", "EndDate": "2030-01-02 20:00:00+00:00"}
    moved = move(export(schedule("cron(0 0 * * ? 2030)", StartDate="2029-06-01T00:00Z", **keys)))
    assert moved.times(9) == ["2029-12-31T15:00", "2030-01-01T15:00", "2030-01-02T15:00"]


def test_rate_counts_from_its_start_date(move):
    start = from_iso("2029-02-01T00:10Z") / 1000
    moved = move(export(schedule("rate(7 hours)", StartDate=start, EndDate=start + 8 * 3600)))
    assert (moved.times(), moved.warnings) == (["2029-02-01T00:10", "2029-02-01T07:10"], [])


def test_rate_without_a_start_date_counts_from_the_last_change(move):
    moved = move(export(schedule("rate(1 day)", LastModificationDate="2028-05-05T06:07:00+02:00")))
    assert moved.times(1) == ["2029-01-01T04:07"]
    assert moved.warned("rate(1 day)", "last change")


def test_at_is_local_and_ignores_the_end_date(move):
    keys = {"ScheduleExpressionTimezone": "Asia/Tokyo", "EndDate": "2020-01-01T00:00Z"}
    assert move(export(schedule("at(2030-04-01T08:00:00)", **keys))).times() == ["2030-03-31T23:00"]


def test_state_window_role_and_retries(move):
    role = "arn:aws:iam::123456789012:role/oven"
    policy = {"MaximumRetryAttempts": 2, "MaximumEventAgeInSeconds": 3600}
    moved = move(
        export(
            schedule(
                target={"RoleArn": role, "RetryPolicy": policy},
                State="DISABLED",
                Description="Uses {{ $vars.flour }}",
                GroupName="night",
                FlexibleTimeWindow={"Mode": "FLEXIBLE", "MaximumWindowInMinutes": 90},
            )
        )
    )
    spec = moved.spec
    assert (spec.enabled, spec.tags, spec.retry.count) == (False, ("night",), 2)
    assert (spec.catch_up_window, spec.description) == (HOUR, "Uses {{ $vars.flour }}")
    assert moved.jobs["bake"]["jitter"] == "1h30m"
    assert spec.steps[0]["role"] == role
    assert moved.warned("trust")


def test_one_name_in_two_groups(move):
    assert list(move(export(schedule(), schedule(GroupName="night"))).jobs) == [
        "bake",
        "night-bake",
    ]


def test_placeholders_are_filled_in_and_other_braces_are_text(move):
    written = {
        "slot": "<aws.scheduler.scheduled-time>",
        "try": "<aws.scheduler.attempt-number>",
        "{{ key": ["{<aws.scheduler.execution-id>} {{ $vars.x }}", "<aws.scheduler.schedule-arn>"],
    }
    [step] = move(export(schedule(target={"Input": json.dumps(written)}))).spec.steps
    assert (step["kind"], step["function"], step["wait"]) == ("lambda", FUNCTION, False)
    assert rendered(step["payload"]) == {
        "slot": "2029-01-01T09:00:00Z",
        "try": "2",
        "{{ key": ["{run-2} {{ $vars.x }}", ARN],
    }


def test_a_target_without_input_gets_the_default_event(move):
    event = rendered(move(export(schedule())).spec.steps[0]["payload"])
    assert (event["source"], event["time"]) == ("aws.scheduler", "2029-01-01T09:00:00Z")
    assert event["resources"] == [ARN]


@pytest.mark.parametrize(
    ("arn", "target", "call", "expected"),
    [
        (
            f"sqs:{PLACE}:orders.fifo",
            {"Input": "two\n\n", "SqsParameters": {"MessageGroupId": "g"}},
            "sqs SendMessage",
            {
                "QueueUrl": "https://sqs.eu-north-1.amazonaws.com/123456789012/orders.fifo",
                "MessageBody": "two\n\n",
                "MessageGroupId": "g",
            },
        ),
        (f"sns:{PLACE}:news", {"Input": "42"}, "sns Publish", {"Message": "42"}),
        (
            f"states:{PLACE}:stateMachine:proof",
            {"Input": '{"a": {"b": 1}}'},
            "stepfunctions StartExecution",
            {"input": '{"a": {"b": 1}}'},
        ),
        (
            f"events:{PLACE}:event-bus/shop",
            {"Input": "{}", "EventBridgeParameters": {"DetailType": "Open", "Source": "shop"}},
            "events PutEvents",
            {
                "Entries": [
                    {
                        "EventBusName": f"arn:aws:events:{PLACE}:event-bus/shop",
                        "DetailType": "Open",
                        "Source": "shop",
                        "Detail": "{}",
                    }
                ]
            },
        ),
        (
            f"kinesis:{PLACE}:stream/till",
            {"Input": "x", "KinesisParameters": {"PartitionKey": "p"}},
            "kinesis PutRecord",
            {"PartitionKey": "p", "Data": "x"},
        ),
        (
            f"firehose:{PLACE}:deliverystream/till",
            {"Input": "x"},
            "firehose PutRecord",
            {"DeliveryStreamName": "till", "Record": {"Data": "x"}},
        ),
        (
            f"ecs:{PLACE}:cluster/ovens",
            {
                "Input": '{"containerOverrides": [{"name": "oven", "command": ["bake"]}]}',
                "EcsParameters": {
                    "TaskDefinitionArn": "oven:3",
                    "TaskCount": 2,
                    "EnableECSManagedTags": True,
                    "NetworkConfiguration": {"awsvpcConfiguration": {"Subnets": ["subnet-1"]}},
                    "Tags": [{"key": "a", "value": "b"}, {"Team": "Night"}],
                },
            },
            "ecs RunTask",
            {
                "taskDefinition": "oven:3",
                "count": 2,
                "tags": [{"key": "a", "value": "b"}, {"key": "Team", "value": "Night"}],
                "overrides": {"containerOverrides": [{"name": "oven", "command": ["bake"]}]},
            },
        ),
        (f"codebuild:{PLACE}:project/menu", {}, "codebuild StartBuild", {"projectName": "menu"}),
        (f"codepipeline:{PLACE}:menu", {}, "codepipeline StartPipelineExecution", {"name": "menu"}),
        (
            f"sagemaker:{PLACE}:pipeline/demand",
            {
                "SageMakerPipelineParameters": {
                    "PipelineParameterList": [{"Name": "a", "Value": "1"}]
                }
            },
            "sagemaker StartPipelineExecution",
            {"PipelineName": "demand", "PipelineParameters": [{"Name": "a", "Value": "1"}]},
        ),
        (
            "scheduler:::aws-sdk:sfn:startExecution",
            {"Input": '{"StateMachineArn": "proof"}'},
            "stepfunctions StartExecution",
            {"stateMachineArn": "proof"},
        ),
        (
            "scheduler:::aws-sdk:cloudwatchlogs:createLogGroup",
            {"Input": '{"LogGroupName": "g", "Tags": {"Kept": "As-Is"}}'},
            "logs CreateLogGroup",
            {"logGroupName": "g", "tags": {"Kept": "As-Is"}},
        ),
        (
            "scheduler:::aws-sdk:rds:stopDBInstance",
            {"Input": '{"DbInstanceIdentifier": "till"}'},
            "rds StopDBInstance",
            {"DBInstanceIdentifier": "till"},
        ),
    ],
)
def test_a_target_becomes_a_call_that_the_sdk_accepts(move, arn, target, call, expected):
    [step] = move(export(schedule(target={"Arn": f"arn:aws:{arn}", **target}))).spec.steps
    assert (f"{step['service']} {step['operation']}", step["region"]) == (call, "eu-north-1")
    parameters = rendered(step["with"])
    assert {key: parameters[key] for key in expected} == expected
    operation = get_session().get_service_model(step["service"]).operation_model(step["operation"])
    members = operation.input_shape.members
    made_by_sdk = [name for name in members if members[name].metadata.get("idempotencyToken")]
    validate_parameters(dict.fromkeys(made_by_sdk, "x" * 32) | parameters, operation.input_shape)


@pytest.mark.parametrize(
    ("entry", "says"),
    [
        (schedule(target={"DeadLetterConfig": {"Arn": "queue"}}), "DeadLetterConfig"),
        (schedule(KmsKeyArn="key"), "KmsKeyArn"),
        (schedule(ActionAfterCompletion="DELETE"), "ActionAfterCompletion"),
        (schedule(target={"Newer": 1}), "Target.Newer"),
        (schedule(target={"Input": '"<aws.scheduler.newer>"'}), "passed on as it is"),
        (schedule("cron(0 0 1 1 ? 2030/2)"), "years from 2070 on are left out"),
        (schedule("cron(30 2 * * ? *)", ScheduleExpressionTimezone="Europe/Paris"), "skip"),
        (schedule("cron(0 * * * ? *)", ScheduleExpressionTimezone="Europe/Paris"), "repeat"),
    ],
)
def test_differences_are_told(move, entry, says):
    assert move(export(entry)).warned("line 5", entry["ScheduleExpression"], says)


def test_a_time_that_no_clock_change_touches_gets_no_warning(move):
    entry = schedule("cron(30 2 ? * 2-6 *)", ScheduleExpressionTimezone="Europe/Paris")
    assert move(export(entry)).warnings == []


@pytest.mark.parametrize(
    ("entry", "says"),
    [
        (schedule("cron(0 9 * * *)"), "6 fields"),
        (schedule("cron(0 9 1 * 2 *)"), "must be ?"),
        (schedule("cron(0 9 ? * 0 *)"), "outside 1-7"),
        (schedule("cron(0 9 L-31 * ? *)"), "day"),
        (schedule("cron(0 9 * * ? 2030)", EndDate="2029-01-01"), "none of its years"),
        (schedule("rate(5 fortnights)"), "not a unit"),
        (schedule("at(tomorrow)"), "tomorrow"),
        (schedule("daily"), "is not cron"),
        (schedule(ScheduleExpressionTimezone="Nowhere"), "not a time zone"),
        (schedule(StartDate=[]), "StartDate"),
        (schedule(target={"Arn": "bake"}), "not an ARN"),
        (schedule(target={"Arn": f"arn:aws:oven:{PLACE}:x"}), "no call is known"),
        (schedule(target={"Arn": "arn:aws:scheduler:::aws-sdk:sqs:bake"}), "no call sqs:bake"),
        (schedule(target={"Input": "{"}), "not valid JSON"),
        (schedule(target={"Input": "[" * 100_000}), "not imported"),
        (schedule(target={"Input": '"\\ud800"'}), "not imported"),
    ],
)
def test_what_cannot_be_imported_is_told_and_kept_as_a_comment(move, entry, says):
    moved = move(export(schedule(Name="fine"), entry))
    assert list(moved.jobs) == ["fine"]
    assert moved.warned("line 13", entry["ScheduleExpression"], "not imported", says)
    assert f"# Not imported: {json.dumps(entry)}" in moved.yaml


def test_one_schedule_needs_no_array_and_may_come_from_windows(move):
    saved = "\ufeff\r\n" + json.dumps(schedule(), indent="\t").replace("\n", "\r\n")
    assert move(saved).yaml == move(export(schedule())).yaml


@pytest.mark.parametrize(
    ("content", "says"),
    [
        ('[{"Name": "a",\n}]', "line 2"),
        ("{}\n{}", "jq -s"),
        ("[1]", "array of"),
        ("Our schedules\n" + export(schedule()), "not valid JSON.*line 1"),
        ("[" * 100_000, "not valid JSON"),
        ('{"Schedules": [{"Name": "a", "Target": {"Arn": "b"}}]}', "get-schedule"),
    ],
    ids=range(6),
)
def test_a_file_that_is_no_export_is_refused(move, content, says):
    with pytest.raises(TockworkError, match=says):
        move(content)
