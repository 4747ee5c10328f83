"""Builds a pinned environment for each model server: `python -m tests.servers.install [NAME...]`."""

import subprocess
import sys
import venv
from pathlib import Path

REQUIREMENTS = Path(__file__).parent / "requirements"
ENVIRONMENTS = Path(__file__).parents[2] / ".venvs"


def python_of(name):
    return ENVIRONMENTS / name / "bin" / "python"


def is_installed(name):
    stamp = ENVIRONMENTS / name / "installed.txt"
    return stamp.exists() and stamp.read_text() == (REQUIREMENTS / f"{name}.txt").read_text()


def install(name):
    pins = REQUIREMENTS / f"{name}.txt"
    venv.create(ENVIRONMENTS / name, clear=True, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", python_of(name), "install", "--quiet"]
    subprocess.run([*pip, "--no-deps", "--no-compile", "--requirement", pins], check=True)
    (ENVIRONMENTS / name / "installed.txt").write_text(pins.read_text())


if __name__ == "__main__":
    for server in sys.argv[1:] or sorted(pins.stem for pins in REQUIREMENTS.glob("*.txt")):
        if not is_installed(server):
            print(f"Installing {server}", file=sys.stderr)
            install(server)
