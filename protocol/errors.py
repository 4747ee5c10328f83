"""The two ways a request ends badly, kept apart because their exit codes differ."""


class ChainmarkError(Exception):
    """Bad input. The message is one line: the cause, then the next step."""


class CheckError(Exception):
    """A signature, proof or recomputation does not hold."""


def first_line(error: BaseException) -> str:
    """What another library's exception has to say, short enough to quote in a message."""
    lines = str(error).strip().splitlines()
    return lines[0][:200] if lines else type(error).__name__
