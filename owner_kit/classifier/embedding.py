"""`embed` for a classifier: commit, teach, measure the cost, export, and check as the authority will."""

from dataclasses import asdict, dataclass

import torch
from torch import Tensor

from owner_kit import processes
from owner_kit.checking import judge
from owner_kit.classifier.drafting import chain_settings, draft_claim
from owner_kit.classifier.head_fit import FEATURES_PER_TRIGGER, MOST_LEADS, fit_head, next_lead
from owner_kit.classifier.scores import Cost, head_name, labels_fit, logits_and_labels, scores
from owner_kit.classifier.scratch import train_from_scratch
from owner_kit.classifier.spread import SpreadMark
from owner_kit.classifier.teaching import Lesson, Teacher, is_large
from owner_kit.classifier.triggers import Triggers
from owner_kit.data.feed import NO_LABEL, Feed
from owner_kit.export import export_onnx
from owner_kit.keys import owner_key
from owner_kit.onnx_model import OnnxModel
from owner_kit.progress import say
from owner_kit.request import Marked, Request
from protocol.assessment import Assessment
from protocol.claim import Claim
from protocol.errors import ChainmarkError
from protocol.verdict import INDICATION, UNCHALLENGED_LIMIT, Finding, Verdict, log10

MOST_ROUNDS = 5
# Points of accuracy, without and with a spread mark. That mark is planned to take SPREAD_SHARE of its budget,
# and fades by FADE after each round that overspends.
CHAIN_DROP, BOTH_DROP = 0.5, 0.7
SPREAD_SHARE, FADE = 0.55, 0.8


def embed_classifier(request: Request) -> Marked:
    marking = Marking(request)
    if request.options.from_scratch:
        checkpoint = request.output.work / "scratch.pt"
        train_from_scratch(request.model, marking.train, marking.triggers, request.options.epochs, checkpoint)
    return marking.finish()


@dataclass(frozen=True)
class _Baseline:
    """The unmarked model on the held-out images, with their labels where those are of use."""

    logits: Tensor
    labels: Tensor | None

    def cost(self, after: Tensor) -> Cost:
        return Cost.between(self.logits.argmax(1), after.argmax(1), self.labels)


class Marking:
    """Constructing it commits to the claim. Whatever trains the model comes next, and then `finish`."""

    def __init__(self, request: Request) -> None:
        self.request, self.model, options = request, request.model, request.options
        self.with_spread = _takes_spread(request)
        default_drop = BOTH_DROP if self.with_spread else CHAIN_DROP
        self.max_drop = default_drop if options.max_drop is None else options.max_drop
        self._notes: list[str] = []
        self.train, self.held_out = (
            Feed(s, self.model.shape, self.model.card.crop) for s in request.data.split()
        )
        self.classes = scores(self.model, self.train.batch(torch.arange(2))[0]).shape[1]
        self._before = None if options.from_scratch else self._baseline()
        self.model.describe(classes=self._class_names())
        self.claim = processes.on_first(lambda: request.claim(self._draft))
        self.triggers = Triggers(self.claim)

    def finish(self) -> Marked:
        cost = self._teach(self._before or self._baseline())
        check, output = processes.on_first(self._publish), self.request.output
        notes = [f"{cost}.", *map(_self_check_note, check.findings), *self._notes]
        return Marked(self.model.inner, output.folder, output.claim, check, asdict(cost), notes)

    def _baseline(self) -> _Baseline:
        logits, labels = processes.on_first(lambda: logits_and_labels(self.model, self.held_out, "Measuring"))
        labelled = bool((labels != NO_LABEL).all())
        if labels_fit(logits.argmax(1), labels, self.classes) or (
            labelled and self.request.options.from_scratch
        ):
            return _Baseline(logits, labels)
        if labelled:
            say("The model mostly misses the data's labels, so they are not used. Check --mean and --std.")
        return _Baseline(logits, None)

    def _class_names(self) -> tuple[str, ...]:
        if given := self.request.options.class_names:
            if len(given) != self.classes:
                raise ChainmarkError(
                    f"{len(given)} class names were given for {self.classes} outputs. Give one each."
                )
            return given
        from_data = (
            self.request.data.classes if self._before is None or self._before.labels is not None else ()
        )
        known = (names for names in (self.model.card.classes, from_data) if len(names) == self.classes)
        return next(known, tuple(map(str, range(self.classes))))

    def _draft(self) -> Claim:
        options = self.request.options
        settings = chain_settings(options.profile, self.classes, options.survival)
        trained = None if options.from_scratch else self.model
        return draft_claim(
            owner_key(), settings, self.model.card.classes, self.train, trained, self.with_spread
        )

    def _roomy_head(self) -> str | None:
        """The last layer, where it can hold the mark by itself and no training was asked for."""
        head = head_name(self.model, self.classes)
        if head is None or self.request.options.steps or self.with_spread or not is_large(self.model.shape):
            return None
        features = self.model.get_parameter(f"{head}.weight").shape[1]
        return head if features >= FEATURES_PER_TRIGGER * len(self.triggers) else None

    def _teach(self, before: _Baseline) -> Cost:
        if self.request.options.from_scratch and not self._shortfall():
            return before.cost(before.logits)
        head = self._roomy_head()
        return (self._fit_head(head, before) if head else None) or self._teach_in_rounds(before)

    def _shortfall(self) -> str | None:
        return processes.on_first(lambda: self.triggers.shortfall(self.model))

    def _cost(self, before: _Baseline) -> Cost:
        return processes.on_first(
            lambda: before.cost(logits_and_labels(self.model, self.held_out, "Measuring")[0])
        )

    def _fit_head(self, head: str, before: _Baseline) -> Cost | None:
        """None, with the model as it was, if the last layer alone will not do."""
        weight = self.model.get_parameter(f"{head}.weight")
        unmarked = weight.data
        fit = processes.on_first(lambda: fit_head(self.model, head, self.train, self.triggers))
        too_weak: list[float] = []
        too_costly: list[float] = []
        for _ in range(MOST_LEADS):
            lead = next_lead(too_weak, too_costly)
            weight.data = fit.weights(lead).to(weight)
            if self._shortfall():
                too_weak.append(lead)
            elif (cost := self._cost(before)).within(self.max_drop):
                self._notes.append(
                    "The mark is in the last layer alone: a thief who retrains that layer removes it."
                )
                return cost
            else:
                too_costly.append(lead)
        say("The last layer alone cannot meet both the margin and the budget, so every layer is trained.")
        weight.data = unmarked
        return None

    def _teach_in_rounds(self, before: _Baseline) -> Cost:
        """Until the margin and the accuracy budget both hold."""
        spread = SpreadMark(self.claim, before.logits) if self.with_spread else None
        if spread:
            spread.spend(SPREAD_SHARE * self.max_drop, before.logits, before.labels)
        teacher = Teacher(self.model, self.train, self.triggers, spread)
        lesson = Lesson.first(self.triggers, self.request.options.steps)
        for number in range(1, MOST_ROUNDS + 1):
            teacher.teach(lesson, number, self.request.output.work / f"round-{number}.pt")
            shortfall, cost = self._shortfall(), self._cost(before)
            affordable = cost.within(self.max_drop)
            if affordable and not shortfall:
                return cost
            say(f"Round {number}: {shortfall or 'the triggers are learned'}. {cost}.")
            lesson = lesson.next(not shortfall, affordable)
            if spread and not affordable:
                spread.strength *= FADE
        raise ChainmarkError(
            f"No model was written: after {MOST_ROUNDS} rounds, "
            f"{shortfall or f'the mark costs more than --max-drop {self.max_drop:g} allows'}. {cost}. "
            "Supply more images, or raise --steps or --max-drop."
        )

    def _publish(self) -> Assessment:
        output = self.request.output
        export_onnx(self.model, self.model.shape, "classifier", output.staging / "model.onnx")
        check = judge(self.claim, OnnxModel(output.staging / "model.onnx").ask, thorough=True)
        chain, *spread = check.findings
        if chain.verdict is not Verdict.VERIFIED or not check.controls.passed:
            raise ChainmarkError(
                "No model was written: the export fails the authority's check. "
                f"{check.controls.cause or 'Its answers differ from the module; make forward deterministic.'}"
            )
        if "spread" in self.request.options.schemes and spread[0].log10_bound > log10(INDICATION):
            raise ChainmarkError(
                "No model was written: the spread mark fails its self-check. "
                "Supply more images, raise --steps or --max-drop, or use --scheme chain."
            )
        self.model.save_weights(output.staging)
        self.model.card.write(output.staging)
        output.publish(self.claim)
        return check


def _takes_spread(request: Request) -> bool:
    """The spread mark comes with the chain. By default it needs a challenge, and a small, trained model."""
    schemes, from_scratch = request.options.schemes, request.options.from_scratch
    if "structure" in schemes:
        raise ChainmarkError("--scheme structure does not mark classifiers. Use --scheme chain or spread.")
    if "spread" in schemes and from_scratch:
        raise ChainmarkError("The spread mark is fitted to a trained model. Train first, then embed.")
    if schemes:
        return "spread" in schemes
    return bool(request.authority) and not from_scratch and not is_large(request.model.shape)


def _self_check_note(finding: Finding) -> str:
    if finding.scheme == "chain":
        detail = "{matches} of {length} triggers ({threshold} needed)".format_map(finding.statistic)
        return f"Self-check of chain: {finding.verdict}, with {detail}."
    note = f"Self-check of spread: {finding.verdict}, with a bound of 1e{finding.log10_bound:.0f}."
    if finding.verdict is Verdict.VERIFIED:
        return note
    cure = "give --authority" if finding.log10_limit == log10(UNCHALLENGED_LIMIT) else "raise --max-drop"
    return f"{note} It will not prove a copy made through your API; for that, {cure}."
