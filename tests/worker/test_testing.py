import re
import subprocess
import sys
from datetime import UTC, date, datetime
from pathlib import Path

import pytest

import tockwork
from tockwork.testing import Context, call, make_context


def test_a_context_has_what_a_run_would_give():
    context = make_context(parent={"day": date(2027, 3, 1), 1: (2,)}, secrets={"key": "value"})

    assert type(context) is Context is tockwork.Context
    assert (context.input, context.parent) == (None, {"day": "2027-03-01", "1": [2]})
    assert context.secret("key") == "value"
    with pytest.raises(tockwork.NotFound, match="tockwork secret set other"):
        context.secret("other")


@pytest.mark.parametrize(
    "written", ["2027-03-01T08:00", "2027-03-01T10:00+02:00", datetime(2027, 3, 1, 8)]
)
def test_the_slot_is_in_utc(written):
    assert make_context(scheduled_for=written).scheduled_for == datetime(2027, 3, 1, 8, tzinfo=UTC)


def test_call_awaits_and_passes_all_through_json():
    async def job(ctx, function, context):
        return (ctx.job, function, context, date(2027, 3, 1))

    assert call(job, function=(1,), context=2) == ["test", [1], 2, "2027-03-01"]


def test_call_refuses_an_output_that_a_run_would_refuse():
    with pytest.raises(tockwork.TockworkError, match="not JSON"):
        call(lambda ctx: object())


def test_the_manuals_example_passes(tmp_path):
    page = (Path(__file__).parents[2] / "docs/python-jobs.md").read_text()
    tasks, *_, tests = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    (tmp_path / "tasks.py").write_text(tasks)
    (tmp_path / "test_tasks.py").write_text(tests)

    subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, check=True)
