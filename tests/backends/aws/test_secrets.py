"""Reading secrets from an SSM that throttles."""

import pytest

from testbed.table import client_error
from tockwork.backends.aws.secrets import CACHED_FOR, PATIENCE, STANDS_IN_FOR, SsmSecrets
from tockwork.errors import Unavailable
from tockwork.schedule.instants import SECOND


class Ssm:
    """It refuses with `code` until `refuses_until`."""

    def __init__(self, refuses_until=0, code="ThrottlingException"):
        self.now, self.refuses_until, self.code, self.value = 0, refuses_until, code, "old"
        self.requests = 0
        self.secrets = SsmSecrets(lambda: self, "test", lambda: self.now, sleep=self.sleep)

    def sleep(self, seconds):
        self.now += round(seconds * SECOND)

    def get_parameter(self, **_):
        self.requests += 1
        if self.now < self.refuses_until:
            raise client_error(self.code)
        return {"Parameter": {"Value": self.value}}


def test_a_throttle_is_waited_out():
    assert Ssm(refuses_until=15 * SECOND).secrets.get("KEY") == "old"


def test_a_lasting_throttle_is_given_up_on():
    ssm = Ssm(refuses_until=10 * PATIENCE)
    with pytest.raises(Unavailable, match="Throttling"):
        ssm.secrets.get("KEY")
    assert PATIENCE <= ssm.now <= PATIENCE + 2 * SECOND


def test_a_refusal_is_not_waited_out():
    ssm = Ssm(refuses_until=SECOND, code="AccessDeniedException")
    with pytest.raises(Unavailable, match="AccessDenied"):
        ssm.secrets.get("KEY")
    assert ssm.requests == 1


def test_an_earlier_value_stands_in_for_a_while():
    ssm = Ssm(code="InternalServerError")
    ssm.secrets.get("KEY")
    ssm.now, ssm.refuses_until, ssm.value = CACHED_FOR, 2 * STANDS_IN_FOR, "new"
    assert [ssm.secrets.get("KEY") for _ in range(10)] == ["old"] * 10
    assert ssm.requests == 2
    ssm.now = STANDS_IN_FOR + 1
    with pytest.raises(Unavailable):
        ssm.secrets.get("KEY")
    ssm.now = ssm.refuses_until
    assert ssm.secrets.get("KEY") == "new"
