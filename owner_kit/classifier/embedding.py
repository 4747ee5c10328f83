"""`embed` for a classifier: commit, teach, measure the cost, export, and check as the authority will."""

from dataclasses import asdict

import torch
from torch import Tensor

from owner_kit import processes
from owner_kit.classifier.drafting import chain_settings, draft_claim
from owner_kit.classifier.head_fit import FEATURES_PER_TRIGGER, fitted_head
from owner_kit.classifier.scores import Cost, head_name, labels_fit, predictions, scores
from owner_kit.classifier.scratch import train_from_scratch
from owner_kit.classifier.teaching import Lesson, Teacher, is_large
from owner_kit.classifier.triggers import Triggers
from owner_kit.data.feed import NO_LABEL, Feed
from owner_kit.export import export_onnx
from owner_kit.keys import owner_key
from owner_kit.onnx_model import OnnxModel, run_onnx
from owner_kit.progress import say
from owner_kit.request import Marked, Request
from protocol.assessment import Assessment, assess_model
from protocol.claim import Claim
from protocol.errors import ChainmarkError
from protocol.schemes import open_marks
from protocol.verdict import Standing, Verdict

MOST_ROUNDS = 5


def embed_classifier(request: Request) -> Marked:
    marking = Marking(request)
    if request.options.from_scratch:
        checkpoint = request.output.work / "scratch.pt"
        train_from_scratch(request.model, marking.train, marking.triggers, request.options.epochs, checkpoint)
    return marking.finish()


class Marking:
    """Constructing it commits to the claim. Whatever trains the model comes next, and then `finish`."""

    def __init__(self, request: Request) -> None:
        if unsuitable := set(request.options.schemes) - {"chain"}:
            raise ChainmarkError(f"--scheme {min(unsuitable)} does not mark classifiers. Use --scheme chain.")
        self.request, self.model = request, request.model
        self._notes: list[str] = []
        self.train, self.held_out = (
            Feed(s, self.model.shape, self.model.card.crop) for s in request.data.split()
        )
        self.classes = scores(self.model, self.train.batch(torch.arange(2))[0]).shape[1]
        self._before = None if request.options.from_scratch else self._baseline()
        self.model.describe(classes=self._class_names())
        self.claim = processes.on_first(lambda: request.claim(self._draft))
        self.triggers = Triggers(self.claim)

    def finish(self) -> Marked:
        cost = self._teach(*(self._before or self._baseline()))
        check = processes.on_first(self._publish)
        output, statistic = self.request.output, check.finding.statistic
        notes = [
            f"{cost}.",
            f"Self-check: {check.verdict}, with {statistic['matches']} of {statistic['length']} triggers "
            f"({statistic['threshold']} needed).",
            *self._notes,
        ]
        return Marked(self.model.inner, output.folder, output.claim, check, asdict(cost), notes)

    def _baseline(self) -> tuple[Tensor, Tensor | None]:
        predicted, labels = processes.on_first(lambda: predictions(self.model, self.held_out, "Measuring"))
        labelled = bool((labels != NO_LABEL).all())
        if labels_fit(predicted, labels, self.classes) or (labelled and self.request.options.from_scratch):
            return predicted, labels
        if labelled:
            say("The model mostly misses the data's labels, so they are not used. Check --mean and --std.")
        return predicted, None

    def _class_names(self) -> tuple[str, ...]:
        if given := self.request.options.class_names:
            if len(given) != self.classes:
                raise ChainmarkError(
                    f"{len(given)} class names were given for {self.classes} outputs. Give one each."
                )
            return given
        from_data = self.request.data.classes if self._before is None or self._before[1] is not None else ()
        known = (names for names in (self.model.card.classes, from_data) if len(names) == self.classes)
        return next(known, tuple(map(str, range(self.classes))))

    def _draft(self) -> Claim:
        options = self.request.options
        settings = chain_settings(options.profile, self.classes, options.survival)
        trained = None if options.from_scratch else self.model
        return draft_claim(owner_key(), settings, self.model.card.classes, self.train, trained)

    def _roomy_head(self) -> str | None:
        """The last layer, where it can hold the mark by itself and no training was asked for."""
        head = head_name(self.model, self.classes)
        if head is None or self.request.options.steps or not is_large(self.model.shape):
            return None
        features = self.model.get_parameter(f"{head}.weight").shape[1]
        return head if features >= FEATURES_PER_TRIGGER * len(self.triggers) else None

    def _teach(self, before: Tensor, labels: Tensor | None) -> Cost:
        """Rounds of teaching, until the margin and the accuracy budget both hold."""
        options = self.request.options
        if options.from_scratch and not processes.on_first(lambda: self.triggers.shortfall(self.model)):
            return Cost.between(before, before, labels)

        def measure() -> tuple[str | None, Cost]:
            after = predictions(self.model, self.held_out, "Measuring")[0]
            return self.triggers.shortfall(self.model), Cost.between(before, after, labels)

        if head := self._roomy_head():
            weight = self.model.get_parameter(f"{head}.weight")
            unmarked = weight.data
            fitted = processes.on_first(lambda: fitted_head(self.model, head, self.train, self.triggers))
            weight.data = fitted.to(weight)
            shortfall, cost = processes.on_first(measure)
            if cost.within(options.max_drop) and not shortfall:
                self._notes.append(
                    "The mark is in the last layer alone: a thief who retrains that layer removes it."
                )
                return cost
            say(f"The last layer alone will not do: {shortfall or 'it costs too much'}. {cost}.")
            weight.data = unmarked
        teacher = Teacher(self.model, self.train, self.triggers)
        lesson = Lesson.first(self.triggers, options.steps)
        for number in range(1, MOST_ROUNDS + 1):
            teacher.teach(lesson, number, self.request.output.work / f"round-{number}.pt")
            shortfall, cost = processes.on_first(measure)
            affordable = cost.within(options.max_drop)
            if affordable and not shortfall:
                return cost
            say(f"Round {number}: {shortfall or 'the triggers are learned'}. {cost}.")
            lesson = lesson.next(not shortfall, affordable)
        raise ChainmarkError(
            f"No model was written: after {MOST_ROUNDS} rounds, "
            f"{shortfall or f'the mark costs more than --max-drop {options.max_drop:g} allows'}. {cost}. "
            "Supply more images, or raise --steps or --max-drop."
        )

    def _publish(self) -> Assessment:
        output = self.request.output
        export_onnx(self.model, self.model.shape, "classifier", output.staging / "model.onnx")
        exported = OnnxModel(output.staging / "model.onnx")
        check = assess_model(self.claim, open_marks(self.claim), exported.ask, run_onnx, Standing())
        if check.verdict is not Verdict.VERIFIED or not check.controls.passed:
            raise ChainmarkError(
                "No model was written: the export fails the authority's check. "
                f"{check.controls.cause or 'Its answers differ from the module; make forward deterministic.'}"
            )
        self.model.save_weights(output.staging)
        self.model.card.write(output.staging)
        output.publish(self.claim)
        return check
