"""The application, and how each kind of failure is answered. No answer quotes a request's body."""

import logging
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from sqlalchemy.exc import OperationalError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from authority import pages
from authority.errors import BusyError, ForbiddenError, MissingError, OperatorError, TakenError
from authority.office import Office
from authority.service import owner_api, page_routes, public_api
from authority.service.context import Service
from authority.service.guard import Guard
from authority.service.policy import Policy
from authority.service.queue import JobQueue
from protocol.api import Refusal
from protocol.errors import ChainmarkError, CheckError, first_line

_STATUSES: dict[type[Exception], int] = {
    ForbiddenError: 403,
    MissingError: 404,
    TakenError: 409,
    BusyError: 429,
}
_OUR_FAULTS = (OperatorError, OperationalError, CheckError)

logger = logging.getLogger(__name__)


def create_app(office: Office, policy: Policy) -> Guard:
    # The stock documentation pages load scripts from a third party, so /docs is one of our own.
    app = FastAPI(title="Chainmark authority", version=version("chainmark"), docs_url=None, redoc_url=None)
    app.state.service = Service(office, policy, JobQueue(office))
    for module in (public_api, owner_api, page_routes):
        app.include_router(module.router, responses={"4XX": {"model": Refusal}})
    for kind in (ChainmarkError, HTTPException, RequestValidationError, ClientDisconnect, *_OUR_FAULTS):
        app.add_exception_handler(kind, _refuse)
    app.add_exception_handler(Exception, _refuse)
    # Outermost, so that even the answer to a crash carries its headers.
    return Guard(app, policy)


def _refuse(request: Request, error: Exception) -> Response:
    status, message, headers = _STATUSES.get(type(error), 400), str(error), None
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, RequestValidationError):
        problem = error.errors()[0]
        message = (
            f"The request is not valid at {'.'.join(map(str, problem['loc']))[:80]!r}: {problem['msg']}."
        )
    elif isinstance(error, _OUR_FAULTS):
        logger.error("%s", first_line(error))
        status, message = 503, "The authority cannot do that at present. Try again, or tell its operator."
    elif not isinstance(error, ChainmarkError | ClientDisconnect):
        status, message = 500, "The authority failed on this request. Tell its operator."
    if "text/html" in request.headers.get("accept", ""):
        return HTMLResponse(pages.render("error.html", status=status, message=message), status, headers)
    return JSONResponse({"error": message}, status, headers)
