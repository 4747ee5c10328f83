"""A PostgreSQL cluster of the tests' own, on loopback."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg


def binaries():
    """The folder that holds initdb, which Debian keeps off the PATH. None if there is none."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def cluster(*settings):
    """Gives a function that makes an empty database and returns its URL."""
    # PostgreSQL refuses to run as root.
    user, port, numbers = "postgres" if os.geteuid() == 0 else None, free_port(), itertools.count()
    server = f"postgresql://tester@127.0.0.1:{port}"

    def new_database():
        name = f"authority{next(numbers)}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            command = [binaries() / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, capture_output=True)

        if user:
            shutil.chown(folder, user)
        run("initdb", "-U", "tester", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        options = [f"port={port}", "listen_addresses=127.0.0.1", "unix_socket_directories=", *settings]
        run("pg_ctl", "-l", "log", "-o", " ".join(f"-c {option}" for option in options), "-w", "start")
        try:
            yield new_database
        finally:
            run("pg_ctl", "-m", "immediate", "stop")
