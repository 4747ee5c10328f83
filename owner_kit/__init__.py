"""Mark a model that you own.

from owner_kit import embed
result = embed(model, dataset, out="marked")   # writes marked/ and the secret marked.claim
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from owner_kit.classifier.hook import TrainingMark
    from owner_kit.embedding import embed
    from owner_kit.image_to_image.stages import load_marker
    from protocol.errors import ChainmarkError

__all__ = ["ChainmarkError", "TrainingMark", "embed", "load_marker"]

_HOMES = {
    "ChainmarkError": "protocol.errors",
    "TrainingMark": "owner_kit.classifier.hook",
    "embed": "owner_kit.embedding",
    "load_marker": "owner_kit.image_to_image.stages",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that commands which need no torch do not wait for it."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
