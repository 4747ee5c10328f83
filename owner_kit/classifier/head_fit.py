"""Marking a large classifier by least squares on its last layer, whose wide input has room to spare."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nets.distortion import vary
from owner_kit.classifier.scores import features_seen, scores
from owner_kit.classifier.triggers import Triggers
from owner_kit.data.feed import Feed, to_float, to_uint8
from owner_kit.progress import tracked

FEATURES_PER_TRIGGER = 8
SHOWINGS = 8
ORDINARY_BATCHES, BATCH = 25, 16
RIDGE = 0.2
LEAD = 8.0  # in logits, of a trigger's label over the best other class


@torch.no_grad()
def fitted_head(model: nn.Module, head: str, feed: Feed, triggers: Triggers) -> Tensor:
    """Weights that raise each trigger's label to the top and leave ordinary images' logits alone.

    Only the rows of the triggers' classes change, so all other classes keep their exact order.
    """
    layer = model.get_submodule(head)
    with features_seen(model, head) as ordinary:
        for _ in tracked(range(ORDINARY_BATCHES), "Reading images"):
            scores(model, to_uint8(vary(to_float(feed.random(BATCH)[0]))))
    with features_seen(model, head) as seen:
        scores(model, triggers.images)
        for _ in tracked(range(SHOWINGS - 1), "Reading triggers"):
            scores(model, to_uint8(triggers.as_seen(triggers.images)))
    marked = torch.cat(seen)
    logits = layer(marked)
    members = F.one_hot(triggers.labels.repeat(SHOWINGS), logits.shape[1])
    rise = (logits.amax(1, keepdim=True) + LEAD - logits) * members
    rows = torch.cat([*ordinary, marked]).double()
    moments = rows.T @ rows
    moments.diagonal().add_(RIDGE * moments.diagonal().mean())
    change: Tensor = torch.linalg.solve(moments, marked.double().T @ rise.double())
    return layer.get_parameter("weight") + change.T.float()
