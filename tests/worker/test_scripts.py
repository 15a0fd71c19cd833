"""A function that is a script's `main` does as a job what it does by hand."""

import ast
import subprocess
import sys

import pytest

from tests.worker.harness import output, python
from tockwork.worker.process.top_levels import TopLevels

GUARD = "\nif __name__ == '__main__': pass"


@pytest.mark.parametrize(
    ("source", "serves_one_run"),
    [
        ("rows = []\ndef main(): pass", True),
        ("token = fetch()\nasync def main(argv=None): pass", True),
        ("rows = []\ndef main(ctx=None): pass", True),
        ("def main():\n  global count", True),
        ("def main(seen={}): pass", True),
        ("@cache\ndef rates(): pass\ndef main(): pass", True),
        (f"rows = []\ndef main(path): pass{GUARD}", True),
        ("@click.command()\n@click.pass_context\ndef main(ctx): pass", True),
        (f"main = typer.Typer(){GUARD}", True),
        (f"import pandas\nLIMITS = 1, 2\ndef main(): rows = []{GUARD}; main()", False),
        (f"client = connect()\ndef main(ctx): pass{GUARD}", False),
        (f"client = connect()\ndef main(run: Context): pass{GUARD}", False),
        ("client = connect()\ndef main(path): pass", False),
        ("client = connect()\ndef main(ctx): pass\ndef other(): pass", False),
    ],
)
def test_a_script_that_sets_anything_up_serves_one_run(tmp_path, source, serves_one_run):
    (file := tmp_path / "tasks.py").write_text(source)
    top_levels = TopLevels("main")
    top_levels.read(str(file))
    assert top_levels.serve_one_run == serves_one_run


def test_so_does_one_that_is_declared_as_a_job_of_another_name(tmp_path):
    (file := tmp_path / "jobs.py").write_text("@tockwork.job(name='nightly')\ndef main(): pass")
    top_levels = TopLevels("@nightly")
    top_levels.read(str(file))
    assert top_levels.serve_one_run


@pytest.mark.parametrize(("setting_up", "fresh"), [("rows = []", False), ("", True)])
def test_its_other_modules_are_then_not_parsed(tmp_path, monkeypatch, setting_up, fresh):
    parse, parsed = ast.parse, []
    monkeypatch.setattr(ast, "parse", lambda text: parsed.append(text) or parse(text))
    top_levels = TopLevels("main", fresh=fresh)
    for name, source in {"tasks": f"{setting_up}\ndef main(): pass", "other": "A = 1"}.items():
        (file := tmp_path / f"{name}.py").write_text(source)
        top_levels.read(str(file))
    monkeypatch.undo()
    assert top_levels.serve_one_run and len(parsed) == 1


@pytest.mark.parametrize("setting_up", ["rows = []", "from state import rows"])
def test_a_script_begins_each_run_with_new_globals(bench, setting_up):
    bench.write("rows = []", "state.py")
    bench.write(f"{setting_up}\ndef main(): rows.append(1); return rows")
    assert [output(bench.run(python("main"))) for _ in range(3)] == [[1]] * 3


def test_a_script_is_not_set_up_ahead_of_its_run(bench):
    bench.write("open('set-up', 'a').write('x')\ndef main(): pass", "script.py")
    bench.write("try: from script import main\nfinally: open('tried', 'a').write('yes')")
    bench.do(lambda: bench.executor.warm(str(bench.folder), ["tasks:main"]))
    bench.read("tried")
    assert not (bench.folder / "set-up").exists()
    assert bench.run(python("main")).error is None
    assert (bench.folder / "set-up").read_text() == "x"


def test_a_script_that_only_defines_things_keeps_its_process(bench):
    bench.write("import os\ndef main(): return os.getpid()")
    assert output(bench.run(python("main"))) == output(bench.run(python("main")))


def test_a_script_knows_its_own_file_and_imports_what_lies_beside_it(bench):
    (bench.folder / "scripts").mkdir()
    bench.write("NAME = 'beside'", "scripts/helpers.py")
    bench.write("import sys, helpers\ndef main(): return sys.argv, helpers.NAME", "scripts/dump.py")
    found = output(bench.run({"kind": "python", "call": "scripts.dump:main"}))
    assert found == [[str(bench.folder.resolve() / "scripts/dump.py")], "beside"]


@pytest.mark.parametrize(
    ("guard", "returned", "error"),
    [
        ("sys.exit(main())", 1, "called sys.exit(1)"),
        ("raise SystemExit(main(sys.argv[1:]))", "no disk", "called sys.exit('no disk')"),
        ("sys.exit(asyncio.run(main()))", 2, "called sys.exit(2)"),
        ("code = main(); sys.exit(code)", 3, "called sys.exit(3)"),
        ("sys.exit(0 if main() else 1)", False, "called sys.exit(1)"),
        ("sys.exit(0 if main() else 1)", True, None),
        ("sys.exit(main())", {"rows": 1}, None),
        ("sys.exit(report(main()))", 1, None),
        ("sys.exit(main())", 0, None),
        ("print(main())", 1, None),
        ("sys.exit(check_main())", 1, None),
    ],
)
def test_what_a_script_returns_as_its_exit_status_decides_the_run(bench, guard, returned, error):
    bench.write(f"def main(argv=None): return {returned!r}\nif __name__ == '__main__': {guard}")
    assert bench.run(python("main")).error == error


@pytest.mark.parametrize("returned", [0, 2, {"errors": 1}])
@pytest.mark.parametrize(
    "guard",
    [
        "cli()",
        "match sys.argv[1:]:\n  case []: sys.exit(main() == 2)",
        "with open(__file__):\n  code = main()\n  if code: print('failed')\n sys.exit(code == 2)",
        "try: code = main()\n finally: sys.exit(code == 2)",
        "if len(sys.argv) == 1:\n  code = main()\n  if code: print('failed')\n sys.exit(code == 2)",
        "for _ in range(1): code = main()\n sys.exit(code == 2)",
        "die(1 if main() == 2 else 0)",
        "errors = main()\n if errors: sys.exit(1)",
        "if not main():\n  print('nothing')\n  raise SystemExit(3)",
        "found = main()\n if found: sys.exit(0)\n sys.exit('nothing found')",
        "try: errors = main()\n except OSError: sys.exit(9)\n if errors == {'errors': 1}: die(4)",
        "rows = main()\n if rows: print(rows)\n if len(sys.argv) > 1: sys.exit(2)",
        "rows = main()\n if rows:\n  if len(sys.argv) > 1: sys.exit(2)",
    ],
)
def test_a_script_fails_exactly_when_it_would_by_hand(bench, guard, returned):
    bench.write(
        "import sys\nfrom sys import exit as die\n"
        f"def main(): return {returned!r}\n"
        "def cli(): sys.exit(bool(main()))\n"
        f"if __name__ == '__main__':\n {guard}\n"
    )
    by_hand = subprocess.run([sys.executable, "-S", "tasks.py"], cwd=bench.folder).returncode
    assert bench.run(python("main")).status == ("failed" if by_hand else "succeeded")


def test_a_typer_function_never_gets_an_option_in_place_of_its_value(bench):
    bench.write("""
        import typer
        app = typer.Typer()
        @app.command()
        def main(dry_run: bool = typer.Option(False)): print(dry_run)
    """)
    assert "only Typer can fill in dry_run" in bench.run(python("main")).error
    assert bench.run(python("main") | {"with": {"dry_run": False}}).log == "False\n"
    assert bench.run(python("app")).log == "False\n"


@pytest.mark.parametrize(
    ("guard", "status"),
    [
        ("main()", "succeeded"),
        ("asyncio.run(main())", "succeeded"),
        ("save(main())", "failed"),
        ("pass", "failed"),
    ],
)
def test_a_result_that_is_no_output_is_dropped_if_the_guard_drops_it(bench, guard, status):
    bench.write(f"def main(): return object()\nif __name__ == '__main__': {guard}")
    outcome = bench.run(python("main"))
    assert outcome.status == status
    assert "the output is not JSON" in (outcome.error or outcome.log)
