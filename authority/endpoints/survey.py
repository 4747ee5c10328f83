"""Probing alone, and its result in words. It leaves the controls that will hide the triggers unseen."""

from typing import Self

from authority.endpoints.discovery import open_endpoint
from authority.endpoints.dispatch import Dispatcher
from authority.endpoints.probing import Prober, Settlement
from authority.endpoints.recipe import Reading, Scale
from authority.endpoints.target import Target
from protocol.answers import Answer, Failure, LabelMap
from protocol.claim import Claim, Task
from protocol.controls import commonest_failure

_NEXT_STEPS = {
    "unreachable": "Check the URL, and that the server is up.",
    "untrusted-certificate": "Give its certificate authority with --ca-file.",
    "unauthorised": "Set AUTHORITY_MODEL_TOKEN, or give --token-file.",
    "timeout": "Raise --timeout.",
    "overloaded": "Raise --patience, or lower --rate.",
    "over-budget": "Raise --budget.",
}
_BY_HAND = "Give the model's own URL, or write a recipe by hand (docs/endpoints.md)."


class Survey(Settlement):
    task: Task
    controls: int
    agreed: int
    cause: str | None

    @classmethod
    def of(cls, task: Task, settlement: Settlement, answers: list[Answer], agreed: int) -> Self:
        failures = sum(answer.failure is not None for answer in answers)
        failure: Failure | None = settlement.failure or (
            commonest_failure(answers) if failures > agreed else None
        )
        if settlement.passed:
            cause = None
        elif failure:
            cause = f"The controls got no usable answer ({failure}). {_NEXT_STEPS.get(failure, _BY_HAND)}"
        else:
            cause = f"The suspect answers, but not as the controls expect. {_BY_HAND}"
        return cls(**dict(settlement), task=task, controls=len(answers), agreed=agreed, cause=cause)

    def lines(self) -> list[str]:
        if not self.passed or self.recipe is None:
            return [f"No recipe passes. {self.cause}"]
        recipe = self.recipe
        size = "×".join(map(str, recipe.size)) if recipe.size else "the controls' own size"
        form = "PNG" if recipe.dtype == "png" else f"{recipe.dtype} {recipe.layout}, {_scale(recipe.scale)}"
        margin = f", with a mirrored margin of {recipe.margin:.0%}" if recipe.margin else ""
        meaning = (
            _labels(self.labels) if self.task == "classifier" else _image(recipe.reading, self.lossy_output)
        )
        return [
            f"Protocol  {recipe.protocol}, {recipe.body} {recipe.path}".rstrip(),
            f"Input     {form}, {recipe.order}, at {size}{margin}",
            f"Answer    {recipe.reading.select}: {meaning}",
            f"Controls  {self.agreed} of {self.controls} as expected, after {self.queries} queries",
        ]


def survey(claim: Claim, target: Target) -> Survey:
    with open_endpoint(target, claim.terms) as endpoint:
        prober = Prober(claim, Dispatcher(endpoint.send, target), endpoint.discretion)
        settlement, answers = prober.settle(endpoint.tiers, target.recipe)
    heard = list(answers.values())
    return Survey.of(claim.terms.task, settlement, heard, prober.controls.fit(heard).agreed if heard else 0)


def _scale(scale: Scale) -> str:
    if (scale.mean, scale.std) == ((0,), (1,)):
        return f"0 to {255 / scale.divide:g}"
    return f"(pixel / {scale.divide:g} - {list(scale.mean)}) / {list(scale.std)}"


def _labels(labels: LabelMap) -> str:
    if labels.by == "table":
        return "labels mapped as " + ", ".join(f"{label} → {index}" for label, index in labels.table.items())
    return f"classes by {labels.by}" + (", after a background class" if labels.offset else "")


def _image(reading: Reading, lossy: bool) -> str:
    return f"an image, {reading.order}, {_scale(reading.scale)}" + (", compressed with loss" if lossy else "")
