"""The package as a user installs it, run from another folder."""

import inspect
import os
import subprocess
import sys
import sysconfig
import venv

import pytest
import torch

from tests.support import owner
from tests.support.shared import ROOT


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_embeds_verifies_and_audits(tmp_path, source):
    def run(*command):
        homes = {"AUTHORITY_HOME": str(tmp_path / "authority"), "PYTHONPATH": ""}
        done = subprocess.run(command, cwd=tmp_path, env=os.environ | homes, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", "dist", ROOT)
    elif not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    package = next(tmp_path.glob("dist/*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    venv.create(tmp_path / "env")
    programs = tmp_path / "env" / "bin"
    run(sys.executable, "-m", "pip", "--python", programs / "python", "install", "--no-deps", package)
    # The dependencies are borrowed. A path in a .pth file brings no editable install along with it.
    next(tmp_path.glob("env/lib/*/site-packages")).joinpath("borrowed.pth").write_text(
        sysconfig.get_path("purelib")
    )
    assert str(tmp_path) in run(programs / "python", "-c", "import protocol; print(protocol.__file__)")

    (tmp_path / "mynet.py").write_text(f"from torch import nn\n{inspect.getsource(owner.network)}")
    torch.save(owner.trained().state_dict(), tmp_path / "mynet.pt")
    data = ["--data", owner.write_classes(tmp_path / "photos", 1200)]
    model = ["--model", "mynet:network", "--weights", "mynet.pt"]
    run(programs / "owner-kit", "embed", *model, *data, "--out", "marked", "--profile", "paper")
    run(programs / "owner-kit", "stress", "marked", *data, "--only", "int8")
    run(programs / "authority", "init")
    run(
        programs / "authority",
        "verify",
        "--model",
        "marked/model.onnx",
        "--claim",
        "marked.claim",
        "--out",
        "report.json",
    )
    trust = ["--trust", "authority/trust.json"]
    assert "verified" in run(
        programs / "authority", "audit", "report.json", *trust, "--evidence", "report.evidence"
    )
