"""From a suspect's answers to a verdict. Owner, authority and auditor all come through here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from protocol.answers import Answer, Failure, LabelMap
from protocol.claim import Claim
from protocol.controls import ControlCheck, check_controls, commonest_failure
from protocol.pixels import Pixels
from protocol.records import Record
from protocol.schemes.base import Instruments, OnnxRunner, Readings, Scheme
from protocol.verdict import Finding, Standing, Verdict

Marks = Mapping[str, Scheme]


@dataclass(frozen=True)
class Transcript:
    """Every answer, in the claim's order, with the label map that was frozen before the first trigger."""

    labels: LabelMap
    controls: Sequence[Answer]
    marks: Mapping[str, Sequence[Answer]]


class Assessment(Record):
    verdict: Verdict
    scheme: str
    cause: str | None
    controls: ControlCheck
    findings: tuple[Finding, ...]

    @property
    def finding(self) -> Finding:
        """The finding that decided the verdict."""
        return next(finding for finding in self.findings if finding.scheme == self.scheme)

    def summary(self) -> dict[str, Any]:
        """The flat form that `--json` prints."""
        deciding = self.finding.model_dump(mode="json", exclude={"statistic"})
        return {**self.finding.statistic, **deciding, **self.model_dump(mode="json")}


def stages(marks: Marks) -> list[dict[str, slice]]:
    """Which of each mark's queries go out in each stage of an examination."""
    plan: list[dict[str, slice]] = [{} for _ in range(max(len(mark.stages) for mark in marks.values()))]
    for name, mark in marks.items():
        for stage, (start, end) in zip(plan, pairwise((0, *mark.stages)), strict=False):
            stage[name] = slice(start, end)
    return plan


def detect(claim: Claim, marks: Marks, transcript: Transcript, run_onnx: OnnxRunner) -> dict[str, Readings]:
    instruments = Instruments(transcript.labels.reader(claim.terms.classes), run_onnx)
    return {name: mark.detect(transcript.marks[name], instruments) for name, mark in marks.items()}


def assess(
    claim: Claim, marks: Marks, transcript: Transcript, readings: Mapping[str, Readings], standing: Standing
) -> Assessment:
    standing = replace(standing, marks=len(marks))
    controls = check_controls(claim, transcript.controls, transcript.labels)
    findings = tuple(mark.judge(readings[name], standing) for name, mark in marks.items())
    deciding = min(findings, key=lambda finding: finding.precedence)
    verdict, cause = deciding.verdict, None
    # A bound that meets the limit holds whatever the controls say. Anything less needs a sound endpoint.
    if verdict is not Verdict.VERIFIED and not controls.passed:
        verdict, cause = Verdict.INCONCLUSIVE, controls.cause
    elif verdict is Verdict.INCONCLUSIVE:
        cause = (
            f"{deciding.failures} of {deciding.queries} test images got no usable answer "
            f"({commonest_failure(transcript.marks[deciding.scheme])}), "
            f"against {controls.failures} of {controls.queries} control images."
        )
    return Assessment(
        verdict=verdict, scheme=deciding.scheme, cause=cause, controls=controls, findings=findings
    )


def assess_model(
    claim: Claim,
    marks: Marks,
    ask: Callable[[Pixels], Sequence[Answer]],
    run_onnx: OnnxRunner,
    standing: Standing,
    thorough: bool = False,
) -> Assessment:
    """Judge a model at hand that speaks the claim's own format, as the owner's self-check does.

    Unless `thorough`, it stops at the first stage that verifies the claim, as the authority does.
    """
    controls, unsent = ask(claim.controls), Answer(failure=Failure.NOT_SENT)
    answers = {name: [unsent] * len(mark.queries) for name, mark in marks.items()}
    for stage in stages(marks):
        for name, span in stage.items():
            answers[name][span] = ask(marks[name].queries[span])
        transcript = Transcript(LabelMap(), controls, answers)
        assessment = assess(claim, marks, transcript, detect(claim, marks, transcript, run_onnx), standing)
        if assessment.verdict is Verdict.VERIFIED and not thorough:
            break
    return assessment
