"""`tockwork deploy` and `tockwork remove`."""

import json
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from botocore.exceptions import BotoCoreError, ClientError

from tockwork.backends.aws.account import Stack, explained, outputs_of, parameters_of
from tockwork.backends.aws.blobs import delete_prefix
from tockwork.backends.aws.deploy import build, bundle, changes, named_workers, plugins, tasks
from tockwork.backends.aws.deploy import parameters as choices
from tockwork.backends.aws.deploy import template as templates
from tockwork.backends.aws.deploy.archives import Archives, build_archives
from tockwork.backends.aws.deploy.build import Report
from tockwork.backends.aws.deploy.changes import Change
from tockwork.backends.aws.deploy.plan import Plan, plan_for
from tockwork.backends.aws.deploy.uploads import Uploads
from tockwork.backends.aws.named.platforms import resource_name
from tockwork.backends.aws.secrets import SsmSecrets, secrets_path
from tockwork.errors import Conflict, NotFound, TockworkError
from tockwork.jobs.project import Project

_NEVER_MADE = ("REVIEW_IN_PROGRESS", "ROLLBACK_COMPLETE")
_TEMPLATE_BYTES = 51_200
"""CloudFormation takes a larger one only from S3."""


class Deployed(NamedTuple):
    changes: list[Change]
    outputs: dict[str, str]
    warnings: list[str]
    exists: bool


def deploy(
    name: str,
    project: Project,
    *,
    dry_run: bool = False,
    state: Path | None = None,
    parameters: dict[str, str] | None = None,
    report: Report,
    before_removing_workers: Callable[[], object] = tuple,
) -> Deployed:
    """Makes or updates the stack, with the jobs' code. It does not save the jobs.
    `before_removing_workers` may raise, and the stack then stays as it is."""
    plan, settings = plan_for(name, project, state), project.settings or {}
    template, warnings = template_for(plan, settings), list(plan.warnings)
    with explained(), TemporaryDirectory() as folder:
        stack, scratch = Stack(name), Path(folder)
        uploads = Uploads(stack)
        report(f"Stack {name} in account {uploads.account}, {stack.region}")
        found = _at_rest(stack)
        live = found if found and found["StackStatus"] not in _NEVER_MADE else None
        outputs = outputs_of(live or {})
        if not project.files and "JobFolders" in outputs:
            raise TockworkError(
                f"{name} holds jobs' code and permissions, which this would remove. Name the job "
                f"files: tockwork deploy PATH --stack {name}"
            )
        chosen = choices.choose_parameters(stack, template, live, parameters or {}, settings)
        architecture = chosen["Architecture"]
        warnings += choices.quota_warnings(stack, chosen)
        has_pollers = parameters_of(live or {}).get(choices.POLLERS, "0") != "0"
        if has_pollers or choices.POLLERS in (parameters or {}):
            warnings.append(f"{choices.POLLERS} is off for good. BurstWorkers takes its place.")
        on_fargate = [one for one, worker in plan.named.items() if worker.on_fargate]
        if cluster := outputs.get("ClusterName"):
            tasks.check_none_is_dropped(stack, cluster, on_fargate)

        report(f"Bundling {len(plan.code.files):,} files from {plan.code.root}")
        added = plugins.add_plugins(scratch / "library" / "python", architecture, report)
        library = f"library-{build.library_digest(architecture)[:20]}{added}.zip"
        workers = choices.with_concurrency(stack, chosen, settings.get("workers", {}))
        archives = build_archives(plan, workers, scratch, architecture, report)
        add_code(template, plan, archives, library, uploads.uri)
        source, files = _source_of(template, scratch, uploads)
        if dry_run:
            planned = _everything(template)
            if live:
                # Asking CloudFormation about a new stack would leave an empty one behind.
                for file in files:
                    uploads.put(file.name, file)
                proposal = changes.propose(stack, source, chosen, new=False)
                stack.cloudformation.delete_change_set(**proposal.named)
                planned = proposal.changes
            _show(planned, report)
            return Deployed(planned, outputs, warnings, exists=bool(live))

        uploaded = uploads.names()
        files += [*archives.files, scratch / library]
        if library not in uploaded:
            report(f"Building Tockwork for Python {build.PYTHON_VERSION} on {architecture}")
            build.build_library(scratch / "library", architecture, report)
            build.zip_folder(scratch / "library", scratch / library)
        for file in [one for one in files if one.name not in uploaded]:
            report(f"Uploading {file.name} ({file.stat().st_size / 1e6:.1f} MB)")
            uploads.put(file.name, file)

        if named_workers.any_is_removed(outputs, template):
            before_removing_workers()
        if found and found["StackStatus"] == "ROLLBACK_COMPLETE":
            report("Clearing away the first attempt, which failed")
            _delete(stack, found, report)
        if on_fargate and not cluster:
            tasks.make_service_role(stack, report)
        if has_pollers:
            choices.turn_pollers_off(stack)
        made = _apply(stack, source, chosen, report, new=not live)
        bundle.job_folders.cache_clear()
        for stale in uploaded - {file.name for file in files}:
            uploads.delete(stale)
        if any(one.action == "add" and one.resource.startswith("AlarmsTo") for one in made):
            warnings.append("AWS has mailed each new address in alarmsTo a link, to be confirmed.")
        runners = [resource_name(name, one) for one in plan.named if one not in on_fargate]
        for function in (f"{name}-tick", *runners):
            warnings += _try_out(stack, function)
        return Deployed(made, stack.outputs(), warnings, exists=True)


def remove(name: str, *, delete_data: bool = False, report: Report) -> list[str]:
    """Returns the resources that were kept."""
    with explained():
        stack = Stack(name)
        if (found := _at_rest(stack)) is None:
            Uploads(stack).delete_all()  # From a first deploy that got no further.
            raise NotFound(f"There is no stack {name} in {stack.region}.")
        outputs = outputs_of(found)
        table, bucket = outputs.get("TableName"), outputs.get("BucketName")
        report(f"Removing the stack {name} from {stack.region}")
        if cluster := outputs.get("ClusterName"):
            tasks.stop_all(stack, cluster, report)
        for policy in [arn for output, arn in outputs.items() if output.endswith("PolicyArn")]:
            _detach(stack, policy)
        _delete(stack, found, report)
        Uploads(stack).delete_all()
        if not (table and bucket):
            return []
        data = [
            f"the DynamoDB table {table}",
            f"the S3 bucket {bucket}",
            f"the SSM parameters under {secrets_path(name)}",
        ]
        if not delete_data:
            return data
        report(f"Deleting {', '.join(data)}")
        _delete_data(stack, table, bucket)
        return []


def _delete_data(stack: Stack, table: str, bucket: str) -> None:
    """A resource that was deleted by hand must not stop the removal of the rest."""
    dynamodb, s3, ssm = map(stack.client, ("dynamodb", "s3", "ssm"))
    secrets = SsmSecrets(lambda: ssm, stack.name, now=lambda: 0)
    for secret in secrets.names():
        secrets.delete(secret)
    gone = dynamodb.exceptions.ResourceNotFoundException, dynamodb.exceptions.TableNotFoundException
    with suppress(*gone):
        # Or DynamoDB would make a backup of the table, and keep it for 35 days.
        recovery = {"PointInTimeRecoveryEnabled": False}
        with suppress(dynamodb.exceptions.ContinuousBackupsUnavailableException):
            dynamodb.update_continuous_backups(
                TableName=table, PointInTimeRecoverySpecification=recovery
            )
        dynamodb.delete_table(TableName=table)
    with suppress(s3.exceptions.NoSuchBucket):
        s3.list_objects_v2(Bucket=bucket, MaxKeys=1)
        delete_prefix(s3, bucket, "")
        s3.delete_bucket(Bucket=bucket)


def template_for(plan: Plan, settings: dict[str, Any]) -> dict[str, Any]:
    """All but what depends on the built code, which `add_code` adds."""
    template, shared = templates.load_template(), plan.shared.settings
    templates.add_to_worker(template, shared.get("policies", []), shared.get("vpc"))
    templates.add_grants(template, plan.shared.grants)
    templates.add_alarm_recipients(template, settings.get("alarmsTo", []))
    if plan.code.folders:
        template["Outputs"]["JobFolders"] = {"Value": plan.code.folder_names()}
    return template


def add_code(
    template: dict[str, Any],
    plan: Plan,
    archives: Archives,
    library: str,
    uri: Callable[[str], str],
) -> None:
    templates.set_code(
        template,
        library=uri(library),
        entry_points=uri(archives.entry_points.file.name),
        worker=uri(archives.shared.file.name),
    )
    named_workers.add_workers(template, plan.named, archives, library, uri)


def _source_of(
    template: dict[str, Any], scratch: Path, uploads: Uploads
) -> tuple[dict[str, str], list[Path]]:
    """How a request names the template, and the file to upload for that, if any."""
    body = json.dumps(template, separators=(",", ":"), sort_keys=True)
    if len(body) <= _TEMPLATE_BYTES:
        return {"TemplateBody": body}, []
    file = scratch / f"template-{sha256(body.encode()).hexdigest()[:20]}.json"
    file.write_text(body)
    return {"TemplateURL": uploads.url(file.name)}, [file]


def _at_rest(stack: Stack) -> dict[str, Any] | None:
    found = stack.describe()
    status = found["StackStatus"] if found else ""
    if status.endswith("IN_PROGRESS") and status not in _NEVER_MADE:
        raise Conflict(f"The stack {stack.name} is busy ({status}). Try again when it is done.")
    return found


def _everything(template: dict[str, Any]) -> list[Change]:
    resources = template["Resources"].items()
    return [Change("add", key, one["Type"]) for key, one in resources if "Condition" not in one]


def _apply(
    stack: Stack, template: dict[str, str], parameters: dict[str, str], report: Report, *, new: bool
) -> list[Change]:
    proposal = changes.propose(stack, template, parameters, new=new)
    _show(proposal.changes, report)
    cloudformation = stack.cloudformation
    if proposal.needed:
        report("Deploying")
        changes.follow(
            stack,
            proposal.stack_id,
            lambda: cloudformation.execute_change_set(**proposal.named),
            report,
        )
    else:
        cloudformation.delete_change_set(**proposal.named)
    return proposal.changes


def _try_out(stack: Stack, function: str) -> list[str]:
    """Shows that the code starts. A tick also spares a new stack from looking unhealthy."""
    try:
        answer = stack.client("lambda").invoke(FunctionName=function, Payload="{}")
    except (BotoCoreError, ClientError) as error:
        return [f"The function {function} could not be tried: {error}"]
    if "FunctionError" in answer:
        return [f"A trial of {function} failed: {answer['Payload'].read().decode()[:1000]}"]
    return []


def _detach(stack: Stack, policy: str) -> None:
    """IAM deletes no policy that is still attached to somebody."""
    iam = stack.client("iam")
    # An earlier removal that failed may have deleted it.
    with suppress(iam.exceptions.NoSuchEntityException):
        pages = iam.get_paginator("list_entities_for_policy").paginate(PolicyArn=policy)
        holders = pages.build_full_result()
        for kind in ("Group", "Role", "User"):
            detach = getattr(iam, f"detach_{kind.lower()}_policy")
            for holder in holders.get(f"Policy{kind}s", []):
                detach(PolicyArn=policy, **{f"{kind}Name": holder[f"{kind}Name"]})


def _delete(stack: Stack, found: dict[str, Any], report: Report) -> None:
    stack_id = found["StackId"]
    changes.follow(
        stack, stack_id, lambda: stack.cloudformation.delete_stack(StackName=stack_id), report
    )


def _show(planned: list[Change], report: Report) -> None:
    report("The stack's changes:" if planned else "The stack is up to date")
    for change in planned:
        report(f"  {change.action:8}{change.resource} ({change.kind})")
