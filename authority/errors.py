"""Kinds of bad input that the service answers with different statuses. A command treats them alike."""

from protocol.errors import ChainmarkError


class MissingError(ChainmarkError):
    """No such thing, or none that the caller may know of."""


class TakenError(ChainmarkError):
    """The thing exists already, and is not the caller's to have."""


class OperatorError(ChainmarkError):
    """A fault in the authority's own set-up. Its message may name a path, so the service hides it."""


class BusyError(ChainmarkError):
    """The same request may succeed later."""


class ForbiddenError(ChainmarkError):
    """The caller is known, and has another role."""
