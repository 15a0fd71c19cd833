"""Keeps every test, and every process that it starts, away from a real AWS account."""

import os

import pytest
from hypothesis import settings

from testbed.isolation import isolate_from_aws

isolate_from_aws()


@pytest.fixture(autouse=True)
def endpoint_is_kept():
    def endpoint():
        return {name: value for name, value in os.environ.items() if "_ENDPOINT_URL" in name}

    before = endpoint()
    yield
    assert endpoint() == before, "this test left later ones without their loopback endpoint"


settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
