"""The manual's examples work, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import click

from testbed.backend import START
from testbed.server import Server
from tockwork.cli.main import tockwork
from tockwork.jobs.project import load_project

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/*.md")])


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def commands(block):
    lines = block.replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("tockwork ")]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_job_file_loads(tmp_path):
    files = [
        (page, block)
        for page in PAGES
        for block in blocks(page, "yaml")
        if re.search(r"^jobs:", block, re.M) and "runs-on:" not in block
    ]
    assert len(files) > 15
    for page, block in files:
        (file := tmp_path / f"{page.stem}.yaml").write_text(block)
        assert load_project([file], now=START).drafts


def test_every_command_and_option_exists():
    used = [words for page in PAGES for block in blocks(page, "sh") for words in commands(block)]
    assert len(used) > 40
    context = click.Context(tockwork)
    for words in used:
        command = tockwork.get_command(context, words[0])
        if isinstance(command, click.Group):
            command = command.get_command(context, words[1])
        assert command, words
        known = {option for parameter in command.params for option in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= known | {"--help"}, words


def test_links_lead_somewhere():
    links = [
        (page, *link.partition("#")[::2])
        for page in PAGES
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text())
    ]
    assert len(links) > 40
    broken = [
        (page.name, path, anchor)
        for page, path, anchor in links
        if not (target := page.parent / path if path else page).exists()
        or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def test_the_quickstart_works_as_written(tmp_path):
    steps = [
        words for block in blocks(ROOT / "docs/quickstart.md", "sh") for words in commands(block)
    ]
    local = [words for words in steps if "--stack" not in words]
    serve = local.index(["serve", "."])

    def run(words, folder):
        command = [sys.executable, "-m", "tockwork", *words]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=90)
        assert done.returncode == 0, done.stderr
        return done.stdout

    run(local[0], tmp_path)
    folder = tmp_path / "hello"
    assert all("greet" in run(words, folder) or words[0] != "simulate" for words in local[1:serve])
    with Server(folder):
        outputs = [run(words, folder) for words in local[serve + 1 :]]
    assert "Hello, my laptop!" in outputs[0]
    assert "This line goes to the log" in outputs[-1]
