import os
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.support import postgres
from tests.support.authority import new_office
from tests.support.classifiers import independent_model, make_claim, marked_model
from tests.support.endpoints import oip, scorer, serving


@pytest.fixture(scope="session", autouse=True)
def _no_real_authority():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AUTHORITY_")] + ["CHAINMARK_DEBUG"]:
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session", params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def new_database(request):
    """Gives the URL of an empty database, or None for the default, SQLite in the home."""
    if request.param == "sqlite":
        yield lambda: None
        return
    if not postgres.binaries():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs PostgreSQL's initdb")
    with postgres.cluster("fsync=off", "max_connections=300") as make:
        yield make


@pytest.fixture
def office(tmp_path, new_database):
    opened = new_office(tmp_path / "home", new_database())
    yield opened
    opened.engine.dispose()


@pytest.fixture(scope="session")
def serve_model():
    """Serves ONNX bytes on loopback for the rest of the session. The server's `model_url` reaches it."""
    with ExitStack() as stack:

        def serve(model):
            server = stack.enter_context(serving(oip(scorer(model))))
            server.model_url = f"{server.url}/v2/models/m"
            return server

        yield serve


@pytest.fixture(scope="session")
def case(tmp_path_factory, serve_model):
    """One claim, with a suspect that bears its mark and one that does not."""
    claim, folder = make_claim("paper"), tmp_path_factory.mktemp("case")
    (folder / "out.claim").write_bytes(claim.to_bytes())
    (folder / "marked.onnx").write_bytes(model := marked_model(claim))
    return SimpleNamespace(
        claim=claim,
        claim_file=folder / "out.claim",
        model_file=folder / "marked.onnx",
        marked=serve_model(model).model_url,
        independent=serve_model(independent_model(claim)).model_url,
    )
