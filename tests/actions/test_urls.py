import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tockwork.actions import urls
from tockwork.actions.step import ActionFailed
from tockwork.expressions import Scope
from tockwork.net.addresses import locate


def fill(template, value):
    template = template.replace("V", "{{ $input }}")
    urls.check(template)
    secrets = {"BASE": "https://a.example"}
    scope = Scope({"input": json.dumps(value)}, run={}, zone="UTC", secret=secrets.get)
    return urls.fill(template, scope)


@pytest.mark.parametrize(
    ("template", "value", "url", "host_from_data"),
    [
        ("https://a.example/V", "x/../y?z", "https://a.example/x%2F..%2Fy%3Fz", False),
        ("https://a.example/V", "%2e%2e", "https://a.example/%252e%252e", False),
        ("https://a.example/V.txt", "..", "https://a.example/...txt", False),
        ("https://a.example?q=V", "..", "https://a.example?q=..", False),
        ("https://a.example/{{ $input | urlencode }}", "a/b c", "https://a.example/a/b%20c", False),
        ("https://a.example/?{{ $input | urlencode }}", {"a": 1}, "https://a.example/?a=1", False),
        ("https://me:V@a.example/", "p@s/", "https://me:p%40s%2F@a.example/", False),
        ("https://a.example:V/", 8443, "https://a.example:8443/", False),
        ("https://V.example/", "acme", "https://acme.example/", True),
        ("https://V/", "[2001:db8::1]:81", "https://[2001:db8::1]:81/", True),
        ("V", "https://b.example/p?q=1", "https://b.example/p?q=1", True),
        ("{{ $secrets.BASE }}/V", "x y", "https://a.example/x%20y", False),
    ],
)
def test_filling(template, value, url, host_from_data):
    assert fill(template, value) == (url, host_from_data)


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("https://a.example/users/V/posts", ".."),
        ("https://a.example/users/V?x", "."),
        ("https://a.example/users/VV", "."),
        ("https://a.example/users/.V", "."),
        ("https://a.example/users/{{ $input | urlencode }}", "a/../../b"),
        ("https://V.example/", "evil.test/"),
        ("https://V.example/", "evil.test#"),
        ("https://V.example/", "evil.test:1"),
        ("https://V/", "a.example@evil.test"),
        ("https://a.example:V/", "1@evil.test"),
        ("{{ $secrets.BASE }}V", ".evil.test"),
    ],
)
def test_a_value_that_would_leave_its_part_fails(template, value):
    with pytest.raises(ActionFailed, match="URL's"):
        fill(template, value)


@given(st.text(st.sampled_from("./\\?#@:%2eE \r\n&ä"), max_size=8).filter(lambda v: v.strip(".")))
def test_no_value_changes_the_origin_or_the_depth(value):
    target = locate(fill("https://V:V@a.example/x/V/y?q=V#V", value)[0])
    path, query = target.path.split("?")
    assert (str(target.origin), path.count("/"), query.count("&")) == ("a.example", 3, 0)
