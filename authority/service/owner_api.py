"""The routes that need a token. What is another's is answered as if it did not exist."""

from typing import Annotated

from fastapi import APIRouter, Path, Request, Response
from fastapi.concurrency import run_in_threadpool

from authority import registry, sharing
from authority.errors import MissingError
from authority.office import Office
from authority.service import jobs
from authority.service.context import Caller, Digest, Here, Owner
from authority.store.tables import Account, Registration
from protocol.api import ClaimStatus, Identity, JobStatus, Readers, RegistrationRequest, VerificationRequest

router = APIRouter(prefix="/v1", tags=["Enrolled"])

JobId = Annotated[str, Path(pattern=r"^[0-9a-f]{32}$")]

_UPLOAD = {
    "required": True,
    "content": {"application/json": {"schema": VerificationRequest.model_json_schema()}},
}


@router.get("/me")
def identity(caller: Caller) -> Identity:
    """Whose token this is."""
    return Identity.model_validate({"name": caller.name, "role": caller.role})


@router.put("/claims/{owner_key}/{commitment}")
def register(
    service: Here, owner: Owner, owner_key: Digest, commitment: Digest, body: RegistrationRequest
) -> ClaimStatus:
    """Log a commitment. Repeating it changes nothing."""
    return _status(
        service.office, registry.register(service.office, owner, commitment, owner_key, body.signature)
    )


@router.get("/claims/{owner_key}/{commitment}")
def claim_status(service: Here, owner: Owner, owner_key: Digest, commitment: Digest) -> ClaimStatus:
    """Your registration, its nonce and the draws so far."""
    return _status(service.office, _own_claim(service.office, owner, owner_key, commitment))


@router.post("/claims/{owner_key}/{commitment}/challenge")
def challenge(service: Here, owner: Owner, owner_key: Digest, commitment: Digest) -> ClaimStatus:
    """Log the claim's one nonce, or return the one that it has. Each challenge counts against its owner."""
    row = _own_claim(service.office, owner, owner_key, commitment)
    return _status(service.office, registry.challenge(service.office, row.entry))


@router.put("/verifications/{job}", status_code=202, openapi_extra={"requestBody": _UPLOAD})
async def request_verification(service: Here, owner: Owner, job: JobId, request: Request) -> JobStatus:
    """Queue a verification of a registered claim. Choose `job` at random: repeating it changes nothing."""
    # Read here and not as a parameter, so that a stranger is refused before the upload.
    body = await request.body()
    await run_in_threadpool(
        jobs.submit, service.office, service.policy, owner, job, body, service.queue.enqueue
    )
    return await run_in_threadpool(job_status, service, owner, job)


@router.get("/verifications")
def job_list(service: Here, owner: Owner) -> list[JobStatus]:
    """Your newest 1,000 requests."""
    with service.office.reading() as session:
        return jobs.statuses(session, owner)


@router.get("/verifications/{job}")
def job_status(service: Here, owner: Owner, job: JobId) -> JobStatus:
    """One of your requests. Once it is done, `report` is its report's id."""
    with service.office.reading() as session:
        if found := jobs.statuses(session, owner, job):
            return found[0]
    raise MissingError("You have no request with that id. `owner-kit status` lists yours.")


@router.get("/reports/{report}/evidence", response_class=Response)
def evidence(service: Here, caller: Caller, report: Digest) -> Response:
    """The evidence, for the claim's owner and the auditors that they name. It discloses the mark."""
    with service.office.reading() as session:
        sharing.require_reader(session, caller, report)
        return Response(service.office.evidence(session, report), media_type="application/octet-stream")


@router.get("/reports/{report}/readers")
def readers(service: Here, owner: Owner, report: Digest) -> Readers:
    """The auditors who may read your report's evidence."""
    with service.office.reading() as session:
        return Readers(auditors=sharing.readers(session, owner, report))


@router.put("/reports/{report}/readers")
def name_readers(service: Here, owner: Owner, report: Digest, body: Readers) -> Readers:
    """Replace the auditors who may read your report's evidence."""
    sharing.name_readers(service.office, owner, report, body.auditors)
    return readers(service, owner, report)


def _own_claim(office: Office, owner: Account, owner_key: str, commitment: str) -> Registration:
    with office.reading() as session:
        return registry.own(session, owner, commitment, owner_key)


def _status(office: Office, row: Registration) -> ClaimStatus:
    with office.reading() as session:
        issued, (challenges, suspects) = registry.challenge_of(session, row), registry.chances(session, row)
        return ClaimStatus(
            registration=row.entry,
            time=registry.registered(session, row).registration.entry.time,
            commitment=row.commitment,
            owner_key=row.owner_key,
            nonce=issued.entry.nonce if issued else None,
            challenges=challenges,
            suspects=suspects,
            challenged_limit=office.trust(session).root.challenged_limit,
        )
