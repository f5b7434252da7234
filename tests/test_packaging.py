"""The project installs and works outside its checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.slow


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def installed(source, folder):
    run(sys.executable, "-m", "venv", "env", cwd=folder)
    run(folder / "env/bin/pip", "install", "--quiet", source, cwd=folder)
    return folder / "env/bin"


def test_the_wheel_passes_the_check_of_every_op_and_dtype(tmp_path):
    run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT, cwd=tmp_path)
    scripts = installed(next(tmp_path.glob("*.whl")), tmp_path)
    assert " passed, 0 failed" in run(scripts / "python", "-m", "jaxops", "check", cwd=tmp_path)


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
