import base64
import json
import shlex
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.worker.harness import output, python, value
from tockwork.limits import ERROR_CHARACTERS
from tockwork.worker.masking import Masker

SECRET = "Kx9/ä \"q\" 'z'+?>\\Wv7"


@pytest.mark.parametrize(
    "encode",
    [
        str,
        str.lower,
        quote,
        quote_plus,
        lambda text: quote(text, safe=""),
        lambda text: json.dumps(text)[1:-1],
        lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
        lambda text: json.dumps(json.dumps(text))[3:-3],
        lambda text: repr(json.dumps(text))[2:-2],
        lambda text: json.dumps(repr(text))[2:-2],
        lambda text: repr(text)[1:-1],
        lambda text: repr(text.encode())[2:-1],
        lambda text: shlex.quote(text)[1:-1],
        lambda text: text.encode().hex(),
        lambda text: text.encode().hex().upper(),
        lambda text: base64.b64encode(text.encode()).decode(),
        lambda text: base64.urlsafe_b64encode(text.encode()).decode(),
    ],
)
def test_a_secret_is_masked_however_it_is_encoded(encode):
    assert Masker([SECRET]).text(f"<{encode(SECRET)}>\n") == "<***>\n"


@given(
    secret=st.text(min_size=8).filter(lambda text: len(text.strip()) >= 8),
    before=st.binary(max_size=90),
    after=st.binary(max_size=9),
    encode=st.sampled_from([base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes]),
)
def test_a_secret_is_masked_anywhere_inside_base64(secret, before, after, encode):
    masked = Masker([secret]).data(encode(before + secret.encode() + after))

    left = masked.replace(b"\n", b"").replace(b"***", b"").rstrip(b"=")
    assert len(left) <= (len(before) + len(after)) * 4 / 3 + 3


def test_overlapping_secrets_leave_nothing_of_either():
    assert Masker(["abcdef", "defghi", "cd"]).text("1\nabcdefghi\r\n2") == "1\n***\r\n2"


def test_a_secret_of_several_lines_is_masked_whole_and_by_line():
    masker = Masker(["{\nfirst line\nsecond line\n}\n"])

    assert masker.text("a {\r\nfirst line\r\nsecond line\r\n} b") == "a *** b"
    assert masker.text("{ key: second line }") == "{ key: *** }"


def test_text_without_a_secret_is_untouched():
    text = "nothing\r\nto hide: a, b, 61, YQ"
    assert Masker(["x7", " ", ""]).text(text, cut_end=True) == text


def test_masking_keeps_json_whole():
    masked = Masker(['","', "123456"]).value({'a","b': ["a", "b", 123456, 7, "pin 123456", None]})
    assert masked == {"a***b": ["a", "b", "***", 7, "pin ***", None]}


def test_a_secret_is_masked_in_the_log_the_error_and_the_output(bench):
    bench.secrets["key"] = SECRET

    failed = bench.call("""
        for byte in ctx.secret("key").encode():
            os.write(1, bytes([byte]))
            time.sleep(0.001)
        raise KeyError(ctx.secret("key"))
    """)

    assert failed.error == "KeyError: '***'"
    assert failed.log.startswith("***Traceback")
    assert failed.log.endswith("KeyError: '***'\n")
    assert output(bench.call("return {'k': ctx.secret('key')}")) == {"k": "***"}


def test_steps_pass_a_secret_on_unmasked(bench):
    bench.secrets["key"] = SECRET
    bench.write("def main(ctx, key): return [key, len(key)]")

    outcome = bench.run(
        value("{{ $secrets.key }}", name="first"), python("main", key="{{ $steps.first }}")
    )

    assert output(outcome) == ["***", len(SECRET)]


def test_shortening_an_error_leaves_no_part_of_a_secret(bench):
    bench.secrets["key"] = SECRET
    error = bench.call(
        f"raise OSError('.' * {ERROR_CHARACTERS - 15} + ctx.secret('key') * 9)"
    ).error

    assert "Kx9" not in error


def test_a_secret_that_a_module_kept_is_masked_in_later_runs(bench):
    bench.secrets["key"] = SECRET
    bench.write("""
        kept = []
        def show(ctx): print(*kept) if kept else kept.append(ctx.secret("key"))
    """)

    bench.run(python("show"))

    assert bench.run(python("show")).log == "***\n"


def test_threads_may_ask_for_secrets_at_once(bench):
    bench.secrets.update({f"key{n}": "x" * n for n in range(1, 40)})
    outcome = bench.call("""
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(8) as threads:
            return list(threads.map(lambda n: len(ctx.secret(f"key{n}")), range(1, 40)))
    """)

    assert output(outcome) == list(range(1, 40))


def test_a_secret_store_that_is_down_fails_the_run(bench, monkeypatch):
    def get(name):
        raise OSError("down")

    monkeypatch.setattr(bench.executor._services, "secrets", type("Down", (), {"get": get}))

    assert bench.call("ctx.secret('key')").error == "could not read secret 'key': down"
