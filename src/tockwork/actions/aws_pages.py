"""Fetches every page of an AWS listing, and joins them into one response."""

import re
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from tockwork import limits
from tockwork.actions.step import ActionFailed
from tockwork.net import aws_clients

Config = dict[str, Any]
"""How an operation pages, in the form of botocore's own `paginators-1.json`."""

_LISTS = re.compile("(Admin|Batch)?(List|Describe|Search|Get|Query)|ExecuteStatement")
_TOKENS = (
    ("NextToken", "NextToken"),
    ("nextToken", "nextToken"),
    ("NextPageToken", "NextPageToken"),
    ("nextPageToken", "nextPageToken"),
    ("PaginationToken", "PaginationToken"),
    ("ContinuationToken", "NextContinuationToken"),
    ("NextMarker", "NextMarker"),
    ("Marker", "NextMarker"),
    ("Marker", "Marker"),
)
"""A token's name in the request, and in the response. The first pair that fits counts."""
_HEADINGS = ("GroupDefinitions",)
"""Lists that describe the results, and so are the same on every page."""
_PAGE_SIZES = ("MaxResults", "maxResults", "MaxItems", "Limit", "limit")


def paging(operation: Any, parameters: Mapping[str, Any]) -> Config | None:
    """None if the operation has no pages, or the parameters ask for one page."""
    config = _described(operation) or _conventional(operation)
    if config is None:
        return None
    choosing = {*_listed(config["input_token"]), config.get("limit_key"), *_PAGE_SIZES}
    return None if choosing & parameters.keys() else config


def all_pages(
    fetch: Any,
    operation: Any,
    config: Config,
    parameters: Mapping[str, Any],
    ended: threading.Event,
) -> dict[str, Any]:
    """The last page, which says that no more follow, with the results of all."""
    from botocore.paginate import Paginator
    from botocore.utils import merge_dicts, set_value_from_jmespath

    pages: Any = Paginator(fetch, config, operation).paginate(**parameters)
    results: dict[str, Any] = {}
    size = 0
    for page in pages:
        for key in pages.result_keys:
            if (found := key.search(page)) is None:
                continue
            size += len(msgspec.json.encode(found))
            if key.expression not in results:
                results[key.expression] = found
            elif isinstance(found, dict):
                merge_dicts(results[key.expression], found, append_lists=True)
            else:
                results[key.expression] += found
        if size > limits.DATA_BYTES:
            raise ActionFailed(
                f"the pages of {operation.name} hold over {limits.DATA_BYTES // limits.MB} MB; "
                f"narrow the call, or ask for one page with {config.get('limit_key', 'its size')}"
            )
        if ended.is_set():
            raise ActionFailed("the run ended before the last page")
    whole: dict[str, Any] = page
    # Some responses repeat the token that asked for them.
    for token in {*_listed(config["input_token"])} - {*_listed(config["output_token"])}:
        if whole.get(token):
            del whole[token]
    merge_dicts(whole, _without_nulls(pages.non_aggregate_part))
    for path, value in results.items():
        set_value_from_jmespath(whole, path, value)
    if "KeyCount" in whole:
        # S3 counts one page here, and botocore does not list it as a result.
        whole["KeyCount"] = sum(map(len, results.values()))
    return whole


def _described(operation: Any) -> Config | None:
    from botocore.exceptions import DataNotFoundError

    with suppress(DataNotFoundError, ValueError):
        model = aws_clients.session().get_paginator_model(operation.service_model.service_name)
        config: Config = model.get_paginator(operation.name)
        return config
    return None


def _conventional(operation: Any) -> Config | None:
    """botocore describes no pages for hundreds of listings that have them in the usual form."""
    given, returned = operation.input_shape, operation.output_shape
    if not (_LISTS.match(operation.name) and given and returned):
        return None
    results = [
        name
        for name, shape in returned.members.items()
        if shape.type_name in ("list", "map") and name not in _HEADINGS
    ]
    for asked, answered in _TOKENS:
        if results and asked in given.members and answered in returned.members:
            return {"input_token": asked, "output_token": answered, "result_key": results}
    return None


def _listed(names: str | list[str]) -> list[str]:
    return [names] if isinstance(names, str) else names


def _without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    """botocore gives null for a field that the first page did not have."""
    kept = {
        name: _without_nulls(value) if isinstance(value, dict) else value
        for name, value in fields.items()
    }
    return {name: value for name, value in kept.items() if value not in (None, {})}
