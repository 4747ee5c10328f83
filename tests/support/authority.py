"""An authority to test against: in this process for speed, or as real servers and workers."""

import base64
import json
import os
from contextlib import contextmanager
from unittest.mock import patch

from click.testing import CliRunner

from authority import accounts, keyring, registry
from authority.cli import main
from authority.endpoints.target import Target
from authority.home import Home
from authority.issuing import with_proofs
from authority.office import Office
from authority.verification import verify
from protocol.reports import dsse
from protocol.reports.audit import read_predicate
from protocol.reports.document import PAYLOAD_TYPE
from tests.support import servers


def cli(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


def new_office(folder, database_url=None, **settings):
    keyring.found(Home.at(folder), database_url=database_url, **settings)
    return Office.open(folder)


def trust_of(office):
    with office.reading() as session:
        return office.trust(session)


def enrolled(office, name):
    token = accounts.enrol(office, name)
    with office.reading() as session:
        return accounts.authenticate(session, token)


def register(office, account, claim):
    return registry.register(
        office, account, claim.commitment.hex(), claim.terms.owner_key, claim.signature.hex()
    )


def challenged(office, account, claim):
    row = registry.challenge(office, register(office, account, claim).entry)
    with office.reading() as session:
        return claim.challenged(bytes.fromhex(registry.challenge_of(session, row).entry.nonce))


def verified(office, claim, location, **settings):
    return verify(office, claim, Target(str(location), **settings), "a test")


def saved(done, folder, name="report"):
    """A verification as the two files that an auditor gets."""
    report, evidence = folder / f"{name}.json", folder / f"{name}.evidence"
    report.write_bytes(done.document.to_bytes())
    evidence.write_bytes(done.evidence)
    return report, evidence


def dishonestly_issued(office, document, change):
    """What a lying authority hands out: `change` edits the predicate, which is then signed and logged."""
    statement = json.loads(base64.b64decode(document.payload))
    change(statement["predicate"])
    predicate = type(read_predicate(document)).model_validate(statement["predicate"])
    with office.writing() as ledger:
        key, payload = office.signing_key(office.trust(ledger.session).root), predicate.payload()
        fields = {"payload": dsse.to_base64(payload), "signatures": (dsse.sign(key, PAYLOAD_TYPE, payload),)}
        forged = document.model_copy(update=fields)
        index = ledger.append(predicate.entry(forged.id, forged.seal_sha256))
        return with_proofs(forged, index, ledger.log)


def start(home, *arguments, **environment):
    """`authority serve` or `authority worker`, which may not be ready yet."""
    return servers.start("authority", *arguments, "--home", home, **environment)


def running(home, *arguments):
    return servers.running("authority", *arguments, "--home", home)


@contextmanager
def service_for_owners(home):
    """The URL of a new authority that takes registrations, with an owner's token in the environment."""
    cli("init", "--home", home)
    token = json.loads(cli("enrol", "owner", "--home", home, "--json").stdout)["token"]
    with (
        patch.dict(os.environ, AUTHORITY_TOKEN=token),
        running(home, "serve", "--port", 0, "--no-worker") as url,
    ):
        yield url
