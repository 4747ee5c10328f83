"""The schemes that a claim may name. A new one needs its module and an entry here."""

from protocol.claim import Claim
from protocol.errors import ChainmarkError
from protocol.schemes.base import Scheme
from protocol.schemes.chain import Chain
from protocol.schemes.class_spread import ClassSpread
from protocol.schemes.spread import Spread
from protocol.schemes.structure import Structure

SCHEMES: dict[str, type[Scheme]] = {scheme.name: scheme for scheme in (Chain, Spread, Structure)}
_FOR_CLASSIFIERS = SCHEMES | {ClassSpread.name: ClassSpread}


def open_marks(claim: Claim) -> dict[str, Scheme]:
    """Each mark of the claim, in order of name. Raises ChainmarkError on an unsound claim."""
    if unknown := sorted(set(claim.terms.marks) - set(SCHEMES)):
        raise ChainmarkError(f"The claim uses an unknown scheme, {unknown[0][:40]!r}. Upgrade Chainmark.")
    schemes = _FOR_CLASSIFIERS if claim.terms.task == "classifier" else SCHEMES
    return {name: schemes[name](claim) for name in sorted(claim.terms.marks)}
