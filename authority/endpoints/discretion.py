"""Keeps credentials and pixels that a server echoes out of everything that is written down."""

import base64
import hashlib
import re
from collections.abc import Iterable
from urllib.parse import quote

from protocol.answers import fold_name

PIECE = 8
MAX_NAME_LENGTH = 128
MAX_DIGITS = 12


class Discretion:
    def __init__(self, secrets: Iterable[str] = (), classes: Iterable[str] = ()) -> None:
        forms = {form.casefold() for secret in secrets if len(secret) > 3 for form in _forms(secret)}
        # Any long piece counts, because servers cut and mask what they echo.
        pieces = {
            form[start : start + PIECE] for form in forms for start in range(max(1, len(form) - PIECE + 1))
        }
        self._pieces = tuple(pieces)
        self._classes = set(map(fold_name, classes))

    def leaks(self, text: str) -> bool:
        folded = text.casefold()
        return any(piece in folded for piece in self._pieces)

    def is_name(self, text: str) -> bool:
        """Short, a few words long and poor in digits: no room for an image or a credential."""
        return (
            len(text) <= MAX_NAME_LENGTH
            and text.isprintable()
            and sum(map(str.isdigit, text)) <= MAX_DIGITS
            and not re.search(r"[^\s_.,:/-]{33}", text)
            and not self.leaks(text)
        )

    def label(self, text: str) -> str:
        """The label itself where that is safe, else a stand-in that is the same each time."""
        if (len(text) <= 500 and fold_name(text) in self._classes) or self.is_name(text):
            return text
        if self.leaks(text):
            # A digest of a weak password could be guessed.
            folded = text.casefold()
            hidden = {i + j for p in self._pieces for i in _places(folded, p) for j in range(len(p))}
            text = "".join(letter for i, letter in enumerate(folded) if i not in hidden)
        return "withheld-" + hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


def _forms(secret: str) -> set[str]:
    return {secret, quote(secret, safe=""), secret.encode().hex(), base64.b64encode(secret.encode()).decode()}


def _places(text: str, piece: str) -> list[int]:
    return [found.start() for found in re.finditer(f"(?={re.escape(piece)})", text)]
