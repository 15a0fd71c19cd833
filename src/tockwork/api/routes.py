"""Every route. On AWS, IAM grants go by method and path, so no GET changes or starts anything.

A route is for admins only, unless it names other roles.
Handlers import the job compiler on use: it is most of a cold start, and few requests need it.
"""

from functools import cache
from typing import Any

from tockwork import limits
from tockwork.api import (
    access,
    applying,
    archives,
    bulk,
    flow,
    inspecting,
    integrations,
    jobs,
    openapi,
    overview,
    pipelines,
    revisions,
    runs,
    schedules,
)
from tockwork.api.backend import Backend
from tockwork.api.public import PUBLIC
from tockwork.api.routing import READ, RUN, Route


def get_schema(backend: Backend) -> dict[str, Any]:
    """Give the JSON Schema of job files."""
    from tockwork.jobs.schema import job_file_schema

    return job_file_schema()


def get_openapi(backend: Backend) -> dict[str, Any]:
    """Describe this API."""
    return _document()


@cache
def _document() -> dict[str, Any]:
    return openapi.document(ROUTES, overview.version())


ROUTES = (
    Route("GET", "/v1/jobs", jobs.list_jobs, READ),
    Route("GET", "/v1/jobs/{job}", jobs.get_job, READ),
    Route("PUT", "/v1/jobs/{job}", jobs.save_job),
    Route("DELETE", "/v1/jobs/{job}", jobs.delete_job),
    Route("GET", "/v1/jobs/{job}/schedule", jobs.get_schedule, READ),
    Route("PUT", "/v1/jobs/{job}/schedule", jobs.set_schedule),
    Route("POST", "/v1/jobs/{job}/pause", jobs.pause_job),
    Route("POST", "/v1/jobs/{job}/resume", jobs.resume_job),
    Route("GET", "/v1/jobs/{job}/revisions", revisions.list_revisions, READ),
    Route("GET", "/v1/jobs/{job}/revisions/{revision}", revisions.get_revision, READ),
    Route("POST", "/v1/jobs/{job}/rollback", revisions.roll_back),
    Route("POST", "/v1/jobs/{job}/second-routes", inspecting.find_second_routes),
    Route("GET", "/v1/tags", jobs.count_tags, READ),
    Route("POST", "/v1/preview", jobs.preview_schedule, READ),
    Route("POST", "/v1/convert", jobs.convert_definition, READ),
    Route("POST", "/v1/jobs/{job}/runs", runs.start_run, RUN),
    Route("POST", "/v1/jobs/{job}/cancel", runs.cancel_reminder, RUN),
    Route("POST", "/v1/jobs/{job}/backfill", pipelines.backfill),
    Route("GET", "/v1/jobs/{job}/backfills", pipelines.list_backfills, READ),
    Route("POST", "/v1/jobs/{job}/backfills/{backfill}/stop", pipelines.cancel_backfill),
    Route("GET", "/v1/runs", runs.list_runs, READ),
    Route("GET", "/v1/runs/{run}", runs.get_run, READ),
    Route("GET", "/v1/runs/{run}/data/{name}", runs.get_data, READ),
    Route("GET", "/v1/runs/{run}/log", runs.get_log, READ),
    Route("GET", "/v1/runs/{run}/steps", inspecting.get_steps, READ),
    Route("POST", "/v1/runs/{run}/cancel", runs.cancel_run),
    Route("POST", "/v1/runs/{run}/rerun", runs.rerun),
    Route("POST", "/v1/runs/{run}/answer", runs.answer),
    Route("GET", "/v1/pipelines", pipelines.list_pipelines, READ),
    Route("GET", "/v1/jobs/{job}/grid", inspecting.get_grid, READ),
    Route("GET", "/v1/runs/{run}/pipeline", pipelines.get_pipeline, READ),
    Route("POST", "/v1/runs/{run}/pipeline/rerun", pipelines.repair_pipeline),
    Route("POST", "/v1/runs/{run}/pipeline/cancel", pipelines.cancel_pipeline),
    *bulk.ROUTES,
    *schedules.ROUTES,
    *flow.ROUTES,
    Route("POST", "/v1/apply", applying.apply_jobs, most_bytes=limits.JOB_FILE_BYTES),
    Route("GET", "/v1/definitions", applying.list_definitions, READ),
    Route("GET", "/v1/settings", applying.get_settings, READ),
    Route("GET", "/v1/secrets", integrations.list_secrets, READ),
    Route("PUT", "/v1/secrets/{name}", integrations.set_secret),
    Route("DELETE", "/v1/secrets/{name}", integrations.delete_secret),
    Route("GET", "/v1/caller", access.get_caller, READ),
    Route("POST", "/v1/caller/run", access.check_run_role, RUN),
    Route("POST", "/v1/caller/admin", access.check_admin_role),
    Route("GET", "/v1/tokens", access.list_tokens),
    Route("POST", "/v1/tokens", access.create_token),
    Route("DELETE", "/v1/tokens/{name}", access.revoke_token),
    Route("POST", "/v1/jobs/{job}/hook", integrations.get_hook),
    Route("POST", "/v1/jobs/{job}/test-notice", integrations.try_notice),
    Route("POST", "/v1/jobs/{job}/test-trigger", integrations.try_trigger),
    *archives.ROUTES,
    Route("GET", "/v1/status", overview.get_status, READ),
    Route("GET", "/v1/graph", overview.get_graph, READ),
    Route("GET", "/v1/timeline", overview.get_timeline, READ),
    Route("GET", "/v1/timeline/planned", inspecting.get_planned, READ),
    Route("GET", "/v1/schema", get_schema, READ),
    Route("GET", "/v1/openapi.json", get_openapi, READ),
    *PUBLIC,
)
