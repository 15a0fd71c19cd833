import zipfile
from pathlib import Path

import pytest

from tockwork.backends.aws.deploy import build, bundle
from tockwork.errors import TockworkError, TooLarge


def write(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)


def test_code_goes_in_and_private_or_foreign_files_stay_out(tmp_path):
    code = ["jobs.yaml", "lib/secrets.py", "lib/tool.sh", "tasks.py"]
    private = [".env", "lib/.env.prod", "prod.ENV", "key.pem", "secrets.json", "credentials.json"]
    folders = [".git/config", ".tockwork/x", "env/pyvenv.cfg", "old/tockwork.db", "state/x"]
    root = tmp_path / "app"
    write(root, *code, *private, *folders, "lib/__pycache__/x.pyc", "../outside.txt")
    (root / "leak.txt").symlink_to(tmp_path / "outside.txt")
    (root / "alias.txt").symlink_to(root / ".env")
    (root / "loop").symlink_to(root)
    found = bundle.find_code([root / "jobs.yaml"], state=root / "state")
    assert list(found.files) == code
    assert {*private, ".tockwork", "leak.txt", "alias.txt", "loop"} == set(found.left_out)


def test_the_ignore_file_leaves_out_and_lets_in(tmp_path):
    write(tmp_path, "jobs.yaml", "data/big.csv", "a/b.log", "a/c/d.txt", "c/d.txt", "ca.pem")
    rules = "\ufeff# not code\r\ndata/\r\n\r\n*.log \r\n/a/c\r\n!ca.pem\r\n"
    (tmp_path / ".tockworkignore").write_bytes(rules.encode())
    assert list(bundle.find_code([tmp_path / "jobs.yaml"]).files) == [
        "c/d.txt",
        "ca.pem",
        "jobs.yaml",
    ]


def test_only_the_folders_of_job_files_are_bundled(tmp_path):
    write(tmp_path, "a/jobs.yaml", "a/sub/jobs.yaml", "b/jobs.yaml", "unrelated/x", "x")
    found = bundle.find_code(list(tmp_path.rglob("jobs.yaml")))
    assert list(found.files) == ["a/jobs.yaml", "a/sub/jobs.yaml", "b/jobs.yaml"]


def test_a_home_folder_or_too_much_is_refused(tmp_path, monkeypatch):
    write(tmp_path, "jobs.yaml")
    with (tmp_path / "model.bin").open("wb") as sparse:
        sparse.truncate(bundle.BUNDLE_BYTES)
    with pytest.raises(TooLarge, match="tockworkignore"):
        bundle.find_code([tmp_path / "jobs.yaml"])
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(TockworkError, match="folder of its own"):
        bundle.find_code([tmp_path / "jobs.yaml"])


@pytest.mark.parametrize(
    ("folder", "place"),
    [
        ("/here/app", "."),
        ("/here/app/app", "app"),
        ("/ci/checkout", "."),
        ("/ci/checkout/daily", "daily"),
        ("/ci/checkout/eu/daily", "eu/daily"),
        ("/never/deployed", "."),
    ],
)
def test_a_folder_is_found_in_the_bundle_from_any_checkout(folder, place):
    root = Path("/here/app")
    folders = [root / name for name in (".", "app", "daily", "eu/daily")]
    names = bundle.Code(root, folders, {}, []).folder_names()
    assert bundle.place_in_bundle(names, Path(folder)) == place


def test_an_archive_is_repeatable_and_readable_by_lambda(tmp_path):
    for name, mask in (("one", 0o700), ("two", 0o777)):
        write(tmp_path / name, "run.sh", "tasks.py")
        (tmp_path / name / "run.sh").chmod(0o755 & mask)
        (tmp_path / name / "tasks.py").chmod(0o644 & mask)
        build.zip_folder(tmp_path / name, tmp_path / f"{name}.zip")
    assert (tmp_path / "one.zip").read_bytes() == (tmp_path / "two.zip").read_bytes()
    entries = zipfile.ZipFile(tmp_path / "one.zip").infolist()
    assert [entry.external_attr >> 16 & 0o777 for entry in entries] == [0o755, 0o644]


def test_a_missing_tool_is_named(monkeypatch):
    monkeypatch.setattr(build.shutil, "which", lambda *_, **__: None)
    with pytest.raises(TockworkError, match="pip install uv"):
        build.find_uv()
