"""`tockwork deploy` and `tockwork remove`."""

from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from botocore.exceptions import ClientError

from tockwork.backends.aws.account import Stack, explained, outputs_of
from tockwork.backends.aws.blobs import delete_prefix
from tockwork.backends.aws.deploy import build, bundle, changes, grants, plugins
from tockwork.backends.aws.deploy import template as templates
from tockwork.backends.aws.deploy.build import STACK_ROOT, Report
from tockwork.backends.aws.deploy.changes import Change
from tockwork.backends.aws.deploy.parameters import choose_parameters, quota_warnings
from tockwork.backends.aws.deploy.uploads import Uploads
from tockwork.backends.aws.secrets import SsmSecrets, secrets_path
from tockwork.errors import Conflict, NotFound, TockworkError
from tockwork.jobs.project import Project

_NEVER_MADE = ("REVIEW_IN_PROGRESS", "ROLLBACK_COMPLETE")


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
) -> Deployed:
    """Makes or updates the stack, with the jobs' code. It does not save the jobs."""
    code = bundle.find_code(project.files, state, project.imported)
    template, warnings = _template_for(project, code)
    with explained(), TemporaryDirectory() as scratch:
        stack = Stack(name)
        uploads = Uploads(stack)
        report(f"Stack {name} in account {uploads.account}, {stack.region}")
        found = _at_rest(stack)
        live = found if found and found["StackStatus"] not in _NEVER_MADE else None
        if not project.files and "JobFolders" in outputs_of(live or {}):
            raise TockworkError(
                f"{name} holds jobs' code and permissions, which this would remove. Name the job "
                f"files: tockwork deploy PATH --stack {name}"
            )
        chosen = choose_parameters(stack, template, live, parameters or {}, project.settings or {})
        architecture = chosen["Architecture"]
        warnings += quota_warnings(stack, chosen)

        report(f"Bundling {len(code.files):,} files from {code.root}")
        added = plugins.add_plugins(Path(scratch, "library", "python"), architecture, report)
        library = f"library-{build.library_digest(architecture)[:20]}{added}.zip"
        entry_points, worker = _build_functions(code, Path(scratch), architecture, report)
        templates.set_code(
            template,
            library=uploads.uri(library),
            entry_points=uploads.uri(entry_points.name),
            worker=uploads.uri(worker.name),
        )
        if dry_run:
            planned = _rehearse(stack, template, chosen, exists=bool(live))
            _show(planned, report)
            return Deployed(planned, outputs_of(live or {}), warnings, exists=bool(live))

        uploaded = uploads.names()
        archives = [entry_points, worker]
        if library not in uploaded:
            report(f"Building Tockwork for Python {build.PYTHON_VERSION} on {architecture}")
            build.build_library(Path(scratch, "library"), architecture, report)
            build.zip_folder(Path(scratch, "library"), Path(scratch, library))
            archives.append(Path(scratch, library))
        for archive in [one for one in archives if one.name not in uploaded]:
            report(f"Uploading {archive.name} ({archive.stat().st_size / 1e6:.1f} MB)")
            uploads.put(archive.name, archive)

        if found and found["StackStatus"] == "ROLLBACK_COMPLETE":
            report("Clearing away the first attempt, which failed")
            _delete(stack, found, report)
        made = _apply(stack, template, chosen, report, new=not live)
        for stale in uploaded - {library, entry_points.name, worker.name}:
            uploads.delete(stale)
        if any(one.action == "add" and one.resource.startswith("AlarmsTo") for one in made):
            warnings.append("AWS has mailed each new address in alarmsTo a link, to be confirmed.")
        warnings += _tick_once(stack)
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
    with suppress(dynamodb.exceptions.ResourceNotFoundException):
        dynamodb.delete_table(TableName=table)
    with suppress(s3.exceptions.NoSuchBucket):
        s3.list_objects_v2(Bucket=bucket, MaxKeys=1)
        delete_prefix(s3, bucket, "")
        s3.delete_bucket(Bucket=bucket)


def _template_for(project: Project, code: bundle.Code) -> tuple[dict[str, Any], list[str]]:
    template, warnings = templates.load_template(), []
    settings = project.settings or {}
    worker = settings.get("worker", {})
    policies = list(worker.get("policies", []))
    needed = grants.grants_for(project.specs.values(), settings)
    if len(needed) > grants.MOST_GRANTS:
        warnings.append(
            f"The jobs name over {grants.MOST_GRANTS} functions, roles, buckets and topics, too "
            "many to grant one by one. Allow them by pattern in settings.worker.policies."
        )
    elif needed:
        policies.append(grants.as_policy(needed))
    templates.add_to_worker(template, policies, worker.get("vpc"))
    templates.add_alarm_recipients(template, settings.get("alarmsTo", []))
    if code.folders:
        template["Outputs"]["JobFolders"] = {"Value": code.folder_names()}
    if code.left_out:
        warnings.append(f"Left out of the bundle: {', '.join(code.left_out)}.")
    return template, warnings


def _at_rest(stack: Stack) -> dict[str, Any] | None:
    found = stack.describe()
    status = found["StackStatus"] if found else ""
    if status.endswith("IN_PROGRESS") and status not in _NEVER_MADE:
        raise Conflict(f"The stack {stack.name} is busy ({status}). Try again when it is done.")
    return found


def _build_functions(
    code: bundle.Code, scratch: Path, architecture: str, report: Report
) -> tuple[Path, Path]:
    """The archives of the entry points and of the worker, named after their content."""
    entry_points = build.files_under(STACK_ROOT / "functions", ["__pycache__"])
    build.copy_files(entry_points, scratch / "functions")
    bundle.build_worker(code, scratch / "worker", architecture, report)

    def archive(name: str) -> Path:
        build.zip_folder(scratch / name, zipped := scratch / f"{name}.zip")
        return zipped.rename(scratch / f"{name}-{sha256(zipped.read_bytes()).hexdigest()[:20]}.zip")

    return archive("functions"), archive("worker")


def _rehearse(
    stack: Stack, template: dict[str, Any], parameters: dict[str, str], *, exists: bool
) -> list[Change]:
    if not exists:
        # Asking CloudFormation would leave an empty stack behind.
        resources = template["Resources"].items()
        return [Change("add", key, one["Type"]) for key, one in resources if "Condition" not in one]
    proposal = changes.propose(stack, template, parameters, new=False)
    stack.cloudformation.delete_change_set(**proposal.named)
    return proposal.changes


def _apply(
    stack: Stack, template: dict[str, Any], parameters: dict[str, str], report: Report, *, new: bool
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


def _tick_once(stack: Stack) -> list[str]:
    """Shows that the code starts, and spares a new stack a minute of looking unhealthy."""
    try:
        answer = stack.client("lambda").invoke(FunctionName=f"{stack.name}-tick", Payload="{}")
    except ClientError as error:
        return [f"The new code could not be tried: {error}"]
    if "FunctionError" in answer:
        return [f"A trial tick failed: {answer['Payload'].read().decode()[:1000]}"]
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
