from types import SimpleNamespace

import pytest

from authority import accounts
from owner_kit.client import AuthorityClient
from tests.support.authority import new_office, running
from tests.support.classifiers import make_claim, marked_model

MARKUP = """<img src=x onerror="document.title='run'"> & <b>Sons</b>"""


@pytest.fixture(scope="session")
def service(tmp_path_factory, new_database, serve_model):
    """`authority serve` with its own worker, and one owner's finished verification."""
    office = new_office(tmp_path_factory.mktemp("service"), new_database(), name="<script>Registry</script>")
    names = {"owner": MARKUP, "other": "Other owner", "auditor": "Named auditor", "outsider": "Other auditor"}
    tokens = {
        who: accounts.enrol(office, name, "auditor" if "auditor" in name else "owner")
        for who, name in names.items()
    }
    with running(office.home.folder, "serve", "--port", 0, "--allow", "127.0.0.1", "--max-upload", 2) as url:
        client = AuthorityClient(url, tokens["owner"])
        claim = client.challenge(make_claim("paper"))
        suspect = serve_model(marked_model(claim))
        job = client.wait(client.request(claim, suspect.model_url, {"X-Api-Key": "hunter2-credential"}).id)
        client.readers(job.report, [names["auditor"]])
        yield SimpleNamespace(
            office=office,
            url=url,
            names=names,
            tokens=tokens,
            client=client,
            claim=claim,
            suspect=suspect,
            job=job,
        )
