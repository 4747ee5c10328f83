"""Puts a claim's queries to a suspect, and gives back every answer with an account of how it was got."""

import hashlib
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from authority.endpoints.discovery import Endpoint, open_endpoint
from authority.endpoints.dispatch import Dispatcher, Errand
from authority.endpoints.journal import Journal, Opening
from authority.endpoints.outputs import Reader
from authority.endpoints.probing import Prober, Settlement
from authority.endpoints.recipe import Recipe
from authority.endpoints.replies import Reply
from authority.endpoints.target import Target
from authority.sandbox import run_onnx
from protocol.answers import Answer, Failure, LabelMap
from protocol.assessment import Marks, Transcript, assess, detect, stages
from protocol.claim import Claim
from protocol.errors import ChainmarkError
from protocol.pixels import Pixels
from protocol.records import canonical
from protocol.reports.suspect import Suspect
from protocol.verdict import Standing, Verdict

__all__ = ["Examination", "Target", "examine"]

# Of all image answers together. It leaves room for the claim in the evidence.
MAX_IMAGE_BYTES = 1 << 30
UNCHALLENGED = Standing()

Progress = Callable[[int, int], None]
Places = dict[str, list[int]]  # for each mark, where its queries stand among all that are sent


@dataclass(frozen=True)
class Examination:
    transcript: Transcript
    suspect: Suspect


def examine(
    claim: Claim,
    marks: Marks,
    target: Target,
    *,
    standing: Standing = UNCHALLENGED,
    journal: Path | None = None,
    progress: Progress | None = None,
) -> Examination:
    """Settle the recipe on controls, freeze it, then send the marks' queries shuffled among fresh controls.

    A failing endpoint gives Failure answers. Only bad input raises, as ChainmarkError.
    Later stages are not sent once the claim is verified under `standing`.
    `journal` lets an interrupted examination resume; the caller deletes it once the result is safe.
    `progress` is told the answers so far and their total, from any thread.
    """
    images, places = _distinct_queries(claim, marks)
    controls = range(len(claim.controls))
    tell = progress or (lambda done, total: None)
    tell(0, len(controls))
    with (
        open_endpoint(target, claim.terms) as endpoint,
        Journal(journal, _subject(claim, endpoint)) as record,
    ):
        dispatcher = Dispatcher(endpoint.send, target)
        opening = record.opening or _probe(claim, target, endpoint, dispatcher, record)
        settled = opening.settlement
        if target.recipe not in (None, settled.recipe):
            raise ChainmarkError(
                f"{journal} was begun with another recipe. Leave the recipe out, or delete it."
            )
        if settled.recipe and not settled.failure:
            reader, plan = (
                Reader(claim.terms.task, endpoint.discretion),
                stages(marks) if settled.passed else [],
            )
            wanted: set[int] = set()
            for number, stage in enumerate(plan):
                if number and _is_proved(claim, marks, _transcript(claim, places, settled, record), standing):
                    break
                wanted.update(_controls_by(number, len(plan), controls))
                wanted.update(*(places[name][span] for name, span in stage.items()))
                _ask(images, wanted, settled.recipe, dispatcher, reader, record, tell)
            # With no sound recipe or an early proof, the report still needs the other controls.
            if not wanted.issuperset(controls):
                _ask(images, wanted.union(controls), settled.recipe, dispatcher, reader, record, tell)

    suspect = Suspect(
        kind="url" if target.is_url else "file",
        location=endpoint.location,
        file_sha256=endpoint.file_sha256,
        certificate_sha256=endpoint.certificate_sha256() or opening.certificate_sha256,
        recipe=settled.recipe.model_dump(mode="json") if settled.recipe else {},
        labels=settled.labels,
        started=opening.started,
        finished=datetime.now(UTC),
        recipe_from=opening.recipe_from,
        probing_queries=settled.queries,
        model_version=settled.model_version,
        lossy_output=settled.lossy_output,
    )
    return Examination(_transcript(claim, places, settled, record), suspect)


def _controls_by(stage: int, stage_count: int, controls: range) -> range:
    """Each later stage gets some, or a suspect that goes down midway would seem to refuse only probes."""
    each = len(controls) // (3 * stage_count)
    return controls[: len(controls) - each * (stage_count - 1 - stage)]


def _is_proved(claim: Claim, marks: Marks, transcript: Transcript, standing: Standing) -> bool:
    readings = detect(claim, marks, transcript, run_onnx)
    return assess(claim, marks, transcript, readings, standing).verdict is Verdict.VERIFIED


def _transcript(claim: Claim, places: Places, settled: Settlement, record: Journal) -> Transcript:
    unasked, unsent = (
        Answer(failure=f, attempts=0) for f in (settled.failure or Failure.NOT_SENT, Failure.NOT_SENT)
    )
    controls = [record.answers.get(query, unasked) for query in range(len(claim.controls))]
    excuse = _excuser(claim, controls, settled.labels)
    answers = {
        name: [excuse(record.answers.get(q, unsent)) for q in queries] for name, queries in places.items()
    }
    return Transcript(settled.labels, controls, answers)


def _distinct_queries(claim: Claim, marks: Marks) -> tuple[list[Pixels], Places]:
    """The controls, then each query once: one that two marks share would stand out by coming twice."""
    images = list(claim.controls)
    numbers: dict[tuple[tuple[int, ...], bytes], int] = {}
    places: Places = {name: [] for name in marks}
    for name, mark in marks.items():
        for image in mark.queries:
            number = numbers.setdefault((image.shape, hashlib.sha256(image.tobytes()).digest()), len(images))
            if number == len(images):
                images.append(image)
            places[name].append(number)
    return images, places


def _subject(claim: Claim, endpoint: Endpoint) -> str:
    parts = [claim.commitment.hex(), (claim.nonce or b"").hex(), endpoint.file_sha256 or endpoint.location]
    return hashlib.sha256(canonical(parts)).hexdigest()


def _probe(
    claim: Claim, target: Target, endpoint: Endpoint, dispatcher: Dispatcher, record: Journal
) -> Opening:
    started = datetime.now(UTC)
    settlement, answers = Prober(claim, dispatcher, endpoint.discretion).settle(endpoint.tiers, target.recipe)
    opening = Opening(
        subject=_subject(claim, endpoint),
        started=started,
        certificate_sha256=endpoint.certificate_sha256(),
        recipe_from="operator" if target.recipe else "controls",
        settlement=settlement,
    )
    # A failure is not frozen: no trigger goes out, and the next run may probe again.
    if settlement.passed:
        record.begin(opening)
    for position, answer in answers.items():
        record.record(position, answer)
    return opening


def _ask(
    images: Sequence[Pixels],
    wanted: set[int],
    recipe: Recipe,
    dispatcher: Dispatcher,
    reader: Reader,
    record: Journal,
    tell: Progress,
) -> None:
    pending = [query for query in wanted if query not in record.answers]
    random.SystemRandom().shuffle(pending)
    room = MAX_IMAGE_BYTES - sum(a.image.nbytes for a in record.answers.values() if a.image is not None)

    def deliver(position: int, reply: Reply) -> None:
        nonlocal room
        answer = reader.read(reply, recipe.reading)
        if answer.image is not None and (room := room - answer.image.nbytes) < 0:
            answer = replace(answer, image=None, failure=Failure.TOO_LARGE)
        record.record(pending[position], answer)
        tell(len(record.answers), max(len(wanted), len(record.answers)))

    dispatcher.run([Errand(recipe, [images[query] for query in pending], deliver)])


def _excuser(claim: Claim, controls: Sequence[Answer], labels: LabelMap) -> Callable[[Answer], Answer]:
    """While some class has no known label, an unknown label may be that class: a failure, not a miss."""
    read = labels.reader(claim.terms.classes)
    heard = {read(answer.label) for answer in controls if answer.label is not None} - {None}
    if labels.by == "index" or len(heard) == len(claim.terms.classes):
        return lambda answer: answer
    return lambda answer: (
        replace(answer, label=None, failure=Failure.UNKNOWN_LABEL)
        if answer.label is not None and read(answer.label) is None
        else answer
    )
