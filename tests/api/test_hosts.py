"""Which `Host` and `Origin` a server answers, and the URLs that it gives out."""

import pytest

from tockwork.backends.local.listening import Reach
from tockwork.errors import TockworkError

BEHIND_A_PROXY = Reach("0.0.0.0", ("Box.lan:9000", "fd00::1"), "https://jobs.example:8443/")


@pytest.mark.parametrize(
    ("host", "origin"),
    [
        ("localhost:1", None),
        ("box.lan:8625", "http://box.lan:8625"),
        ("BOX.lan", "https://box.lan"),
        ("[fd00::1]:8625", "http://[fd00::1]:8625"),
        ("jobs.example", "https://jobs.example:8443"),
        ("127.0.0.1:8625", "https://jobs.example:8443"),
    ],
)
def test_listed_names_are_answered_however_a_proxy_passes_them_on(host, origin):
    assert BEHIND_A_PROXY.hosts().fault(host, origin) is None


@pytest.mark.parametrize(
    ("host", "origin"),
    [
        ("", None),
        ("0.0.0.0:8625", None),
        ("other.example", "https://jobs.example:8443"),
        ("box.lan.other.example", None),
        ("sub.box.lan", None),
        ("box.lan,other.example", None),
        ("box.lan:8625", "http://box.lan:3000"),
        ("box.lan", "https://other.example"),
        ("box.lan", "null"),
        ("127.0.0.1:8625", "http://localhost:3000"),
    ],
)
def test_other_names_and_other_sites_are_refused(host, origin):
    assert BEHIND_A_PROXY.hosts().fault(host, origin)


@pytest.mark.parametrize(
    ("reach", "local", "public"),
    [
        (Reach(), "http://127.0.0.1:1", "http://127.0.0.1:1"),
        (Reach("::"), "http://[::1]:1", "http://[::1]:1"),
        (Reach("192.0.2.7"), "http://192.0.2.7:1", "http://192.0.2.7:1"),
        (Reach("0.0.0.0", ("box.lan",)), "http://127.0.0.1:1", "http://box.lan:1"),
        (BEHIND_A_PROXY, "http://127.0.0.1:1", "https://jobs.example:8443"),
    ],
)
def test_a_server_answers_at_the_addresses_that_it_gives_out(reach, local, public):
    assert (reach.local_url(1), reach.public_url(1)) == (local, public)
    for url in (local, public):
        assert reach.hosts().fault(url.partition("//")[2], url) is None


@pytest.mark.parametrize(
    "options",
    [
        {"host": ""},
        {"host": "localhost:80"},
        {"names": ("*",)},
        {"names": ("https://jobs.example",)},
        {"url": ""},
        {"url": "jobs.example"},
        {"url": "https://user:password@jobs.example"},
        {"url": "https://jobs.example/?a=b"},
    ],
)
def test_a_mistyped_address_is_refused(options):
    with pytest.raises(TockworkError):
        Reach(**options)
