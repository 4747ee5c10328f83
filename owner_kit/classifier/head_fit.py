"""Marking a large classifier by least squares on its last layer, whose wide input has room to spare."""

from collections.abc import Sequence
from dataclasses import dataclass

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
# In logits, of a trigger's label over the best other class. The fit reaches only a part of it.
FIRST_LEAD, LEAD_STEP, MOST_LEADS = 8.0, 1.2, 5


@dataclass(frozen=True)
class HeadFit:
    """Weights that raise each trigger's label to the top and leave ordinary images' logits alone.

    Only the rows of the triggers' classes change, so all other classes keep their exact order.
    """

    level: Tensor  # aims each label at the best class's logit
    per_lead: Tensor

    def weights(self, lead: float) -> Tensor:
        return self.level + lead * self.per_lead


@torch.no_grad()
def fit_head(model: nn.Module, head: str, feed: Feed, triggers: Triggers) -> HeadFit:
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
    members = F.one_hot(triggers.labels.repeat(SHOWINGS), logits.shape[1]).float()
    rows = torch.cat([*ordinary, marked]).double()
    moments = rows.T @ rows
    moments.diagonal().add_(RIDGE * moments.diagonal().mean())
    response = torch.linalg.solve(moments, marked.double().T).T.float()
    rise = (logits.amax(1, keepdim=True) - logits) * members
    return HeadFit(layer.get_parameter("weight") + rise.T @ response, members.T @ response)


def next_lead(too_weak: Sequence[float], too_costly: Sequence[float]) -> float:
    if too_weak and too_costly:
        return (max(too_weak) + min(too_costly)) / 2
    if too_weak:
        return max(too_weak) * LEAD_STEP
    return min(too_costly) / LEAD_STEP if too_costly else FIRST_LEAD
