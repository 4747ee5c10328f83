"""Public data that lies beside the checkout and is no part of it."""

from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def shared(name):
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"needs ../shared/{name}")
    return path
