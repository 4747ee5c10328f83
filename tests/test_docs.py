"""Every shell and Python block of the README and the guides, run as printed on an installed wheel.

Only the names of example hosts and the ports change, to servers on loopback.
"""

import inspect
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv
from contextlib import ExitStack

import pytest
import torch

from tests.support import images, owner, postgres
from tests.support.authority import service_for_owners
from tests.support.classifiers import make_claim, marked_model
from tests.support.endpoints import oip, scorer, serving
from tests.support.servers import serving_model
from tests.support.shared import ROOT
from tests.support.timestamps import timestamp_authority

pytestmark = pytest.mark.slow

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# CI runs the make targets itself, and `programs` does the installing.
ELSEWHERE = ("make ", "pip install ")
FOREGROUND_SERVERS = re.compile(r"(owner-kit serve|authority serve|authority worker)[^&]*$")
SECONDS = 600
PYTHON_NAMES = """
import torch, mynet
model = mynet.build()
model.load_state_dict(torch.load("mynet.pt"))
images, labels = torch.load("tensors.pt")
dataset = torch.utils.data.TensorDataset(images, labels)
loader = torch.utils.data.DataLoader(dataset, 100)
optimiser = torch.optim.Adam(model.parameters())
"""


def installed(package, folder):
    venv.create(folder)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin" / "python"]
    subprocess.run([*pip, "install", "--no-deps", package], check=True)
    # The dependencies are borrowed. A path in a .pth file brings no editable install along with it.
    (next(folder.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin"


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True)
    return installed(next(folder.glob("*.whl")), folder / "env")


class Terminal:
    """A shell in one folder, whose servers stop with the test."""

    def __init__(self, folder, programs, stack):
        self.folder, self.stack = folder, stack
        self.names = {port: str(postgres.free_port()) for port in ("8000", "8700")} | {"0.0.0.0": "127.0.0.1"}
        self.environment = {"PATH": f"{programs}:{os.environ['PATH']}", "PYTHONPATH": ""}
        self.environment["AUTHORITY_HOME"] = str(folder / "office")

    def follow(self, page, heading=""):
        """The blocks of a page, or of one of its sections."""
        text = (ROOT / page).read_text()
        if heading:
            text = re.split(r"^## ", text.split(f"# {heading}\n")[1], flags=re.MULTILINE)[0]
        blocks = BLOCK.findall(text)
        assert blocks
        for language, block in blocks:
            if language == "python":
                self.python(block)
            else:
                assert language == "sh"
                for line in block.replace("\\\n", "").splitlines():
                    self.run(line)

    def python(self, code):
        (self.folder / "example.py").write_text(
            PYTHON_NAMES + code.replace('out="marked"', 'out=f"{id(model)}"')
        )
        self.run("python example.py")

    def run(self, line):
        line = re.sub(r"(^|\s)#.*", "", line).strip()
        if not line or line.startswith(ELSEWHERE):
            return ""
        examples = "|".join(map(re.escape, self.names))
        line = re.sub(rf"\b({examples})\b", lambda found: self.names[found[0]], line)
        process = subprocess.Popen(
            ["bash", "-eo", "pipefail", "-c", line.removesuffix("&")],
            cwd=self.folder,
            env=os.environ | self.environment,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.stack.enter_context(process)
        self.stack.callback(lambda: process.poll() is None and os.killpg(process.pid, signal.SIGKILL))
        if line.endswith("&"):
            return ""
        if FOREGROUND_SERVERS.match(line):
            assert process.stdout.readline(), line
            return ""
        output = process.communicate(timeout=SECONDS)[0]
        assert process.returncode == 0, f"{line}\n{output}"
        return output

    def keep(self, context):
        return self.stack.enter_context(context)


@pytest.fixture
def terminal(tmp_path, programs):
    with ExitStack() as stack:
        yield Terminal(tmp_path, programs, stack)


def with_classifier(terminal):
    source = inspect.getsource(owner.network).replace("def network", "def build")
    (terminal.folder / "mynet.py").write_text(f"from torch import nn\n{source}")
    torch.save(owner.trained().state_dict(), terminal.folder / "mynet.pt")
    torch.save(owner.dataset(count=3000).tensors, terminal.folder / "tensors.pt")
    owner.write_classes(terminal.folder / "photos", 3000)


def with_claim(terminal, name, example_url=None):
    """A marked model as `embed` would leave it, served in place of an example host."""
    claim, folder = make_claim(), terminal.folder / name
    folder.mkdir()
    folder.with_suffix(".claim").write_bytes(claim.to_bytes())
    (folder / "model.onnx").write_bytes(model := marked_model(claim))
    if example_url:
        terminal.names[example_url] = terminal.keep(serving(oip(scorer(model)))).url
    return claim


def test_every_page_with_commands_is_followed_here():
    pages = [page for page in (ROOT / "docs").glob("*.md") if page.name != "architecture.md"]
    with_commands = {f"docs/{page.name}" for page in pages if BLOCK.search(page.read_text())}
    assert with_commands == set(re.findall(r"docs/[\w-]+\.md", inspect.getsource(sys.modules[__name__])))


def test_the_readme(terminal):
    assert str(terminal.folder.parent) in terminal.run(
        "python -c 'import protocol; print(protocol.__file__)'"
    )
    with_classifier(terminal)
    terminal.follow("README.md")


def test_an_install_from_git_has_its_pages_and_migrations(terminal):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    authority = installed(f"git+{ROOT.as_uri()}", terminal.folder / "env") / "authority"
    with_claim(terminal, "marked")
    terminal.run(f"{authority} init")
    terminal.run(f"{authority} verify --model marked/model.onnx --claim marked.claim --out report.json")
    terminal.run(f"{authority} print report.json --trust office/trust.json --out report.html")
    assert "verified" in (terminal.folder / "report.html").read_text()


def test_the_owners_guide(terminal):
    with_classifier(terminal)
    terminal.follow("docs/owner.md")


def test_the_guide_to_image_models(terminal):
    source = inspect.getsource(images.Smoother)
    (terminal.folder / "mynet.py").write_text(
        f"import torch\nfrom torch import nn\n{source}\nbuild = Smoother"
    )
    torch.save(images.Smoother().state_dict(), terminal.folder / "mynet.pt")
    torch.save((torch.rand(2, 3, 40, 40), torch.zeros(2)), terminal.folder / "tensors.pt")
    shutil.copytree(images.write_pictures(terminal.folder / "photos", 20), terminal.folder / "outputs")
    terminal.names["https://authority.example"] = terminal.keep(
        service_for_owners(terminal.folder / "office")
    )
    terminal.follow("docs/image-to-image.md")


def test_the_authoritys_guide(terminal):
    with_claim(terminal, "marked", "https://suspect.example")
    with_claim(terminal, "rival")
    stamper = terminal.keep(timestamp_authority(terminal.folder / "tsa"))
    terminal.names["https://tsa.example"] = stamper.url
    shutil.copy(stamper.root, terminal.folder / "tsa-root.pem")
    terminal.follow("docs/authority.md")


def test_the_guide_to_endpoints(terminal):
    claim = with_claim(terminal, "marked", "https://suspect.example")
    for index, (image, label) in enumerate(zip(claim.controls, claim.references, strict=True)):
        (terminal.folder / "photos" / str(label)).mkdir(parents=True, exist_ok=True)
        (terminal.folder / "photos" / str(label) / f"{index}.png").write_bytes(images.encode(image))
    terminal.run("authority init")
    terminal.follow("docs/endpoints.md")


def test_the_auditors_guide(terminal):
    with_claim(terminal, "marked", "https://suspect.example")
    terminal.names["https://authority.example"] = terminal.keep(
        service_for_owners(terminal.folder / "office")
    )
    terminal.run("authority verify --model marked/model.onnx --claim marked.claim --out report.json")
    shutil.copy(terminal.folder / "office" / "trust.json", terminal.folder)
    terminal.follow("docs/auditor.md")


def test_the_service_and_its_owners(terminal):
    with_claim(terminal, "marked")
    terminal.environment["AUTHORITY_ALLOW"] = "127.0.0.1"
    terminal.follow("docs/service.md", "The authority as a service")
    terminal.names["https://suspect.example"] = terminal.keep(serving_model(terminal.folder / "marked"))
    terminal.environment["AUTHORITY_URL"] = f"http://127.0.0.1:{terminal.names['8700']}"
    terminal.environment["AUTHORITY_TOKEN"] = json.loads(terminal.run("authority enrol lab --json"))["token"]
    terminal.follow("docs/service.md", "For owners")
    assert "verified" in terminal.run("owner-kit status")


def test_the_service_on_postgresql_with_tls(terminal):
    terminal.names["postgresql://user@host/chainmark"] = terminal.keep(postgres.cluster("fsync=off"))()
    terminal.run(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=authority "
        "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out chain.pem"
    )
    terminal.follow("docs/service.md", "PostgreSQL and more workers")
    url = f"https://127.0.0.1:{terminal.names['8700']}"
    terminal.run(f"SSL_CERT_FILE=chain.pem authority log verify --url {url} --trust office/trust.json")
