"""What a route is given: the office, and who is calling."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, HTTPException, Path, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from authority import accounts
from authority.errors import ForbiddenError
from authority.office import Office
from authority.service.policy import Policy
from authority.service.queue import JobQueue
from authority.store.tables import Account

MAX_INDEX = 2**62

_BEARER = HTTPBearer(auto_error=False, description="A token from `authority enrol`")


@dataclass(frozen=True)
class Service:
    office: Office
    policy: Policy
    queue: JobQueue


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


Here = Annotated[Service, Depends(_service)]


def _caller(
    service: Here, bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)]
) -> Account:
    with service.office.reading() as session:
        if bearer and (account := accounts.authenticate(session, bearer.credentials)):
            return account
    raise HTTPException(
        401, "This needs a valid token. Ask the operator to enrol you.", {"www-authenticate": "Bearer"}
    )


Caller = Annotated[Account, Depends(_caller)]


async def _owner(caller: Caller) -> Account:
    if caller.role != "owner":
        raise ForbiddenError("This needs an owner's token, and yours is an auditor's.")
    return caller


Owner = Annotated[Account, Depends(_owner)]
Digest = Annotated[str, Path(pattern=r"^[0-9a-f]{64}$")]
