"""Either command's servers and workers, each in a process of its own."""

import os
import subprocess
import sys
from contextlib import contextmanager


def start(package, *arguments, **environment):
    command = [sys.executable, "-m", package, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | environment)


def ready(process):
    """Waits for it, and gives a server's URL."""
    line = process.stdout.readline()
    assert line, "it stopped before it was ready"
    return line.split()[-1]


def kill(process):
    process.kill()
    process.communicate()


@contextmanager
def running(package, *arguments):
    process = start(package, *arguments)
    try:
        yield ready(process)
    finally:
        kill(process)


def serving_model(out):
    return running("owner_kit", "serve", out, "--port", 0)
