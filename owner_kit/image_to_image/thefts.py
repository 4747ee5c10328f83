"""Ways to steal an image-to-image model through its API. Each ends in a suspect that answers queries."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, partial

import torch
from torch import nn

from nets.image_to_image.surrogates import THIEVES, Surrogate
from owner_kit.image_to_image import tampering
from owner_kit.image_to_image.copying import Recipe, train_copy
from owner_kit.image_to_image.examples import Examples, Filter, answer, compression
from owner_kit.stress.attacks import UNTOUCHED
from protocol.pixels import Pixels

FEW_CLEAN_PAIRS = 10
PRUNED = 0.3
MIXES = (10, 50)


@dataclass(frozen=True)
class Theft:
    name: str
    group: str
    suspect: Callable[[], Filter]


class Thief:
    """Has `api`, the marked model, and inputs of their own. With `targets`, also clean answers to those."""

    def __init__(self, api: Filter, inputs: Pixels, targets: Pixels | None, recipe: Recipe) -> None:
        self.api, self.inputs, self.recipe = api, inputs, recipe
        self.clean = None if targets is None else Examples(inputs, targets)

    @cached_property
    def stolen(self) -> Examples:
        return Examples(self.inputs, self.api(self.inputs))

    @cached_property
    def copy(self) -> Surrogate:
        """The plain copy, from which several thefts go on."""
        return train_copy(self.stolen, self.recipe)

    def thefts(self) -> Iterator[Theft]:
        yield Theft(UNTOUCHED, "none", lambda: self.api)
        for group, source in (("resold", lambda: self.api), ("copy", lambda: self._serving(self.copy))):
            for name, make in self._filters():
                yield Theft(f"{group}-{name}", "output", partial(_filtered, source, make))
        yield from self._copies()
        for percent in MIXES:
            for harm in tampering.HARMS:
                yield Theft(f"mix-{harm}-{percent}", "mix", partial(self._on_harmed, harm, percent))
            if self.clean:
                yield Theft(f"mix-clean-{percent}", "mix", partial(self._on_mix, self.clean, percent))
        yield Theft("copy-pruned-30", "removal", lambda: self._serving(pruned(self.copy)))
        yield Theft("copy-overwritten", "removal", self._overwritten)
        if self.clean:
            yield Theft("copy-fine-tuned", "removal", partial(self._fine_tuned, self.clean))

    def _filters(self) -> Iterator[tuple[str, Callable[[Filter], Filter]]]:
        yield "jpeg-90", lambda source: compression("JPEG", 90)
        yield "jpeg-75", lambda source: compression("JPEG", 75)
        yield "webp-90", lambda source: compression("WEBP", 90)
        yield "half-size", lambda source: tampering.halved
        yield "own-mark", lambda source: tampering.own_mark(self.stolen.outputs)
        if self.clean:
            few = self.clean[:FEW_CLEAN_PAIRS]
            yield (
                "colour-corrected",
                lambda source: tampering.colour_correction(source(few.inputs), few.outputs),
            )

    def _copies(self) -> Iterator[Theft]:
        recipes: dict[str, Recipe] = {}
        for architecture in THIEVES:
            own = replace(self.recipe, architecture=architecture)
            recipes |= {f"{architecture}-{loss}": replace(own, loss=loss) for loss in ("l2", "l1")}
            recipes[f"{architecture}-l2-unaugmented"] = replace(own, augmented=False)
        recipes[f"{self.recipe.architecture}-perceptual"] = replace(self.recipe, loss="perceptual")
        for loss in ("l1", "l2", "perceptual"):
            name = f"{self.recipe.architecture}-{loss}-adversarial"
            recipes[name] = replace(self.recipe, loss=loss, adversarial=True)
        for name, recipe in recipes.items():
            yield Theft(f"copy-{name}", "copy", partial(self._trained, recipe))

    def _trained(self, recipe: Recipe) -> Filter:
        return self._serving(self.copy if recipe == self.recipe else train_copy(self.stolen, recipe))

    def _on_harmed(self, harm: str, percent: int) -> Filter:
        return self._on_mix(tampering.harmed(self.stolen, harm), percent)

    def _on_mix(self, others: Examples, percent: int) -> Filter:
        return self._serving(train_copy(tampering.mixed(self.stolen, others, percent), self.recipe))

    def _overwritten(self) -> Filter:
        outputs = self.stolen.outputs
        return self._serving(
            train_copy(Examples(self.inputs, tampering.own_mark(outputs)(outputs)), self.recipe)
        )

    def _fine_tuned(self, clean: Examples) -> Filter:
        gentle = replace(self.recipe, steps=max(1, self.recipe.steps // 10), rate=self.recipe.rate / 10)
        return self._serving(train_copy(clean, gentle, start=deepcopy(self.copy)))

    def _serving(self, copy: nn.Module) -> Filter:
        return lambda queries: answer(copy, Examples(queries, self.stolen.outputs).enlarged_inputs())


def _filtered(source: Callable[[], Filter], make: Callable[[Filter], Filter]) -> Filter:
    model = source()
    after = make(model)
    return lambda queries: after(model(queries))


@torch.no_grad()
def pruned(model: nn.Module) -> nn.Module:
    """A copy without the smallest 30% of each layer's weights."""
    model = deepcopy(model)
    for weight in (parameter for parameter in model.parameters() if parameter.ndim > 1):
        weight.mul_(
            weight.abs() > weight.abs().flatten().kthvalue(max(1, int(PRUNED * weight.numel()))).values
        )
    return model
