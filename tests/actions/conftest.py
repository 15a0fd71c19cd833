import pytest

from testbed.loopback import serving


@pytest.fixture
def server():
    with serving() as server:
        yield server
