"""`validate` finds the functions that jobs call, without running their code."""

import json

import pytest
from click.testing import CliRunner

from tockwork.cli.commands.files import validate

FILES = {
    "tasks.py": "open('ran', 'w')\nfrom json import dumps\nasync def report(ctx): pass",
    "src/shop/orders/daily.py": "if True:\n  def send(ctx): pass",
    "starred.py": "from json import *",
    "broken.py": "def main(:",
}


@pytest.mark.parametrize(
    ("call", "error"),
    [
        *((call, None) for call in ("tasks:report", "tasks:dumps", "starred:loads")),
        *((call, None) for call in ("shop.orders.daily:send", "json:loads", "os.path:join")),
        ("tasks:reprot", "tasks has no function reprot (did you mean report?)"),
        ("shop.orders.daily:nosuch", "shop.orders.daily has no function nosuch"),
        ("shop.weekly:send", "there is no module shop.weekly"),
        ("absent:main", "there is no module absent"),
        ("broken:main", "broken.py cannot be read as Python"),
    ],
)
def test_validate_checks_a_call(tmp_path, monkeypatch, call, error):
    monkeypatch.chdir(tmp_path)
    jobs = f"jobs:\n  a:\n    steps:\n      - kind: python\n        call: {call}\n"
    for name, text in (FILES | {"jobs.yaml": jobs}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    errors = json.loads(CliRunner().invoke(validate, [".", "--json"]).stdout)["errors"]

    found = [(one["message"][: len(error or "")], one["line"]) for one in errors]
    assert found == ([(error, 5)] if error else [])
    assert not (tmp_path / "ran").exists()
