"""Runs the real commands in one folder, shows them, and stops if one ends other than the story says."""

import contextlib
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from rich.console import Console

ROOT = Path(__file__).resolve().parent.parent


class Stage:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.console = Console(markup=False, highlight=False, soft_wrap=True)
        self.environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": str(ROOT),
            "OWNER_KIT_HOME": str(folder / "owner"),
            "AUTHORITY_HOME": str(folder / "authority"),
        }

    def say(self, text: str) -> None:
        self.console.print(f"\n{text}", style="bold")

    def run(self, command: str, expect: int = 0) -> str:
        """Returns the command's standard output."""
        self.console.print(f"$ {command}", style="cyan")
        done = subprocess.run(
            shlex.split(command), cwd=self.folder, env=self.environment, stdout=subprocess.PIPE, text=True
        )
        self.console.print(done.stdout, end="")
        if done.returncode != expect:
            sys.exit(f"That should have exited with {expect}, not {done.returncode}.")
        return done.stdout

    @contextlib.contextmanager
    def background(self, command: str) -> Iterator[subprocess.Popen[str]]:
        self.console.print(f"$ {command} &", style="cyan")
        with subprocess.Popen(
            shlex.split(command), cwd=self.folder, env=self.environment, stdout=subprocess.PIPE, text=True
        ) as process:
            try:
                yield process
            finally:
                process.terminate()

    @contextlib.contextmanager
    def serving(self, model: str) -> Iterator[str]:
        """The URL of `owner-kit serve`, on a free port."""
        with self.background(f"owner-kit serve {model} --port 0") as process:
            assert process.stdout
            yield process.stdout.readline().split()[-1]
