"""A Python job file in a package, and a plug-in's kinds, on a deployed stack."""

import shutil

from testbed.packages import GREETER, install, write_wheel
from testbed.stack import PROJECT

JOBS = """
import tockwork
from prices import PRICE
from .stock import COUNTS

@tockwork.job(
    trigger={"kind": "knock"},
    steps=[{"kind": "greet", "who": "{{ $input }}", "name": "a"}],
    with_={"greeting": "{{ $steps.a }}"},
)
def shop_door(greeting):
    return greeting

for fruit in COUNTS:
    @tockwork.job(name=f"shop-{fruit}", after=shop_door)
    def value(ctx, fruit=fruit):
        return f"{ctx.parent} {COUNTS[fruit] * PRICE}"
"""


def test_a_python_job_file_and_a_plug_in_run_on_the_stack(stack, tmp_path):
    # With the shared code in it, so that later tests need no deploy of their own.
    shutil.copytree(PROJECT, tmp_path / "project")
    files = {
        "pyproject.toml": "",
        "src/prices.py": "PRICE = 3",
        "shop/__init__.py": "",
        "shop/stock.py": "COUNTS = {'figs': 2, 'plums': 5}",
        "shop/jobs.py": JOBS,
    }
    for name, text in files.items():
        (file := tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    wheel = write_wheel(tmp_path, "greeter", GREETER, requires=["tockwork", "typing-extensions"])
    site = install(wheel, tmp_path / "site")
    stack.cli("deploy", tmp_path / "project", PYTHONPATH=str(site))
    url = stack.json("hook", "shop_door")["url"]
    assert stack.unsigned("POST", url, body=b"Ada").status == 202
    runs = [stack.wait_for_runs(job)[0] for job in ("shop-figs", "shop-plums")]
    assert [run["output"] for run in runs] == ["Hello, Ada! 6", "Hello, Ada! 15"]
