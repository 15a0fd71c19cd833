import pytest

from testbed.backend import Backend


@pytest.fixture
def backend():
    return Backend()
