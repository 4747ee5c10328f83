"""A requested verification, from its acceptance to its one report. The queue only ever holds its id."""

import base64
import hashlib
import logging
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from sqlalchemy import func
from sqlalchemy.exc import OperationalError
from sqlmodel import Session, col, select

from authority import registry
from authority.endpoints.target import Target
from authority.errors import BusyError, OperatorError, TakenError
from authority.office import Office
from authority.service.policy import Policy
from authority.store.log import Log
from authority.store.tables import Account, Issued, Job
from authority.verification import verify
from protocol.api import JobStatus, VerificationRequest
from protocol.claim import Claim
from protocol.errors import ChainmarkError
from protocol.log.entries import ReportEntry
from protocol.schemes import open_marks

# A job that keeps killing its worker, by exhausting memory say, must not do so for ever.
MAX_ATTEMPTS = 10
MAX_LISTED = 1000
UNFINISHED = ("queued", "running")
# These would let a request reach another host than the report names, or change how an image is read.
_NOT_CREDENTIALS = (
    "host",
    "content-",
    "accept",
    "transfer-",
    "connection",
    "upgrade",
    "forwarded",
    "x-forwarded-",
)

logger = logging.getLogger(__name__)


def submit(
    office: Office,
    policy: Policy,
    account: Account,
    job_id: str,
    body: bytes,
    enqueue: Callable[[Session, str], None],
) -> None:
    """Accept the request, or refuse it with the cause. Sending the same one again changes nothing."""
    request = _parse(body)
    claim = _claim(request)
    open_marks(claim)
    _check_suspect(request, policy)
    digest = hashlib.sha256(body).hexdigest()
    with office.writing() as ledger:
        session = ledger.session
        registration = registry.own(session, account, claim.commitment.hex(), claim.terms.owner_key)
        if earlier := session.get(Job, job_id):
            if (earlier.account, earlier.request_sha256) != (account.id, digest):
                raise TakenError("That id belongs to another request. Choose a new one at random.")
            return
        unfinished = select(func.count()).where(
            col(Job.account) == account.id, col(Job.state).in_(UNFINISHED)
        )
        if session.exec(unfinished).one() >= policy.waiting:
            raise BusyError(f"You have the limit of {policy.waiting:,} requests waiting. Let some finish.")
        session.add(
            Job(
                id=job_id,
                account=account.id,
                registration=registration.entry,
                request_sha256=digest,
                state="queued",
                submitted=time.time(),
            )
        )
        office.vault.put(session, _request_name(job_id), body)
        enqueue(session, job_id)


def run(office: Office, policy: Policy, job_id: str) -> None:
    """May run more than once, even twice at a time. Raises only where a later try may succeed."""
    owner = _begin(office, job_id)
    with office.reading() as session:
        body = office.vault.get(session, _request_name(job_id))
    if owner is None or body is None:
        return
    finish = partial(_finish, office, job_id)
    try:
        request = _parse(body)
        with _target(request, policy) as target:
            verify(office, _claim(request), target, f"the claimant, {owner}", job=job_id, also=finish)
        return
    except (OperatorError, OperationalError):
        raise
    except ChainmarkError as error:
        cause = str(error)
    except Exception:
        logger.exception("Request %s failed.", job_id)
        cause = "The authority failed while running it. Tell the operator."
    with office.writing() as ledger:
        finish(ledger.session, cause)


def statuses(session: Session, account: Account, job_id: str | None = None) -> list[JobStatus]:
    """The account's own jobs, newest first."""
    query = select(Job, Issued.entry).outerjoin(Issued, col(Issued.job) == col(Job.id))
    query = query.where(col(Job.account) == account.id, *([col(Job.id) == job_id] if job_id else []))
    rows: Sequence[tuple[Job, int | None]] = session.exec(
        query.order_by(col(Job.submitted).desc()).limit(MAX_LISTED)
    ).all()
    log = Log(session)
    return [
        _status(job, None if index is None else log.logged(index, ReportEntry).entry) for job, index in rows
    ]


def _status(job: Job, report: ReportEntry | None) -> JobStatus:
    return JobStatus.model_validate(
        {
            "id": job.id,
            "state": job.state,
            "submitted": datetime.fromtimestamp(int(job.submitted), UTC),
            "registration": job.registration,
            "report": report and report.payload_sha256,
            "verdict": report and report.verdict,
            "error": job.error,
        }
    )


def _begin(office: Office, job_id: str) -> str | None:
    """Count an attempt and give the owner's name, or None where the job is over."""
    with office.writing() as ledger:
        session = ledger.session
        if (job := session.get_one(Job, job_id)).state not in UNFINISHED:
            return None
        if job.attempts >= MAX_ATTEMPTS:
            _finish(office, job_id, session, f"It was cut short {MAX_ATTEMPTS} times. Tell the operator.")
            return None
        # A worker that cannot sign must not query.
        office.signing_key(office.trust(session).root)
        job.state, job.attempts = "running", job.attempts + 1
        return session.get_one(Account, job.account).name


def _finish(office: Office, job_id: str, session: Session, error: str | None = None) -> None:
    """A report is final. The claim and any credential leave the queue with the job."""
    if (job := session.get_one(Job, job_id)).state != "done":
        job.state, job.error = "failed" if error else "done", error
        office.vault.drop(session, _request_name(job_id))


def _request_name(job_id: str) -> str:
    return f"request/{job_id}"


def _parse(body: bytes) -> VerificationRequest:
    return VerificationRequest.from_json(body, "The request")


def _claim(request: VerificationRequest) -> Claim:
    return Claim.from_bytes(_decode(request.claim, "claim"))


def _decode(text: str, field: str) -> bytes:
    try:
        return base64.b64decode(text, validate=True)
    except ValueError:
        raise ChainmarkError(f"The request's {field} is not base64. Encode the file on one line.") from None


def _check_suspect(request: VerificationRequest, policy: Policy) -> None:
    if (request.url is None) == (request.model is None):
        raise ChainmarkError("A request needs either a url or a model, and not both.")
    if request.url is None:
        return
    try:
        parts = urlsplit(request.url)
        # Anything that is not a URL would be read as a path on this machine.
        is_web = Target(request.url).is_url and parts.scheme in ("http", "https") and parts.hostname
    except ValueError:
        is_web = False
    if not is_web:
        raise ChainmarkError("The url must start with http:// or https://. Upload a file as model.")
    policy.addresses.check_url(request.url)
    for name in request.headers:
        if name.lower().replace("_", "-").startswith(_NOT_CREDENTIALS):
            raise ChainmarkError(f"The header {name} is the authority's to set. Send credentials only.")


@contextmanager
def _target(request: VerificationRequest, policy: Policy) -> Iterator[Target]:
    _check_suspect(request, policy)
    if request.url is not None:
        yield Target(
            request.url, headers=request.headers, addresses=policy.addresses, time_limit=policy.job_seconds
        )
        return
    with tempfile.TemporaryDirectory(prefix="chainmark-") as folder:
        (path := Path(folder, "upload.onnx")).write_bytes(_decode(request.model or "", "model"))
        try:
            yield Target(str(path), time_limit=policy.job_seconds)
        except ChainmarkError as error:
            raise type(error)(str(error).replace(str(path), path.name)) from None
