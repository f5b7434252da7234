"""The project installs and works outside its checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.slow


def run(*command, cwd):
    # The install chooses its own JAX, which may not know the flags of this one.
    options = {"cwd": cwd, "env": os.environ | {"XLA_FLAGS": ""}}
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def installed(source, folder):
    run(sys.executable, "-m", "venv", "env", cwd=folder)
    run(folder / "env/bin/pip", "install", "--quiet", "--no-compile", source, cwd=folder)
    return folder / "env/bin"


def test_the_wheel_holds_the_sources_unchanged_and_runs(tmp_path):
    """So what test_registry.py finds for every op and dtype is true of the wheel."""
    run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT, cwd=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        packed = {name: archive.read(name) for name in archive.namelist() if "-info/" not in name}
    assert packed == {
        path.relative_to(ROOT).as_posix(): path.read_bytes()
        for package in ("grads", "jaxops")
        for path in (ROOT / package).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    check = ["-m", "jaxops", "check", "--dtype", "int8", "--modes", "none"]
    assert " passed, 0 failed" in run(installed(wheel, tmp_path) / "python", *check, cwd=tmp_path)


def test_a_git_url_gives_the_console_script(tmp_path):
    scripts = installed(f"git+{ROOT.as_uri()}", tmp_path)
    output = run(
        scripts / "jaxops",
        "check",
        "take_along_axis",
        "set_value",
        "det",
        "--dtype",
        "float32",
        cwd=tmp_path,
    )
    assert " passed, 0 failed" in output
