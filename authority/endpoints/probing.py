"""Settles the recipe and the label map. It is given controls, and never sees a trigger."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from authority.endpoints.controls import Fit, ImageControls, LabelControls
from authority.endpoints.discretion import Discretion
from authority.endpoints.dispatch import Dispatcher
from authority.endpoints.inputs import treatments
from authority.endpoints.outputs import Reader
from authority.endpoints.play_off import plainest, winner
from authority.endpoints.recipe import Reading, Recipe
from authority.endpoints.replies import EndpointError, Reply
from protocol.answers import Answer, Failure, LabelMap
from protocol.claim import Claim
from protocol.errors import ChainmarkError
from protocol.records import Record

MAX_FAILED_RACES = 4

# When nothing works, the failure that says most about why.
_TELLING = (
    Failure.UNAUTHORISED,
    Failure.WRONG_COUNT,
    Failure.TOO_LARGE,
    Failure.MALFORMED,
    Failure.SERVER_ERROR,
    Failure.UNREACHABLE,
)


class Settlement(Record):
    """What is frozen before the first trigger."""

    recipe: Recipe | None = None
    labels: LabelMap = LabelMap()
    passed: bool = False
    failure: Failure | None = None  # Why no further request is worth sending.
    queries: int = 0
    model_version: str | None = None
    lossy_output: bool = False


@dataclass(eq=False)
class _Trial:
    recipe: Recipe
    readings: list[Reading]
    replies: list[Reply] = field(default_factory=list)
    answers: list[Answer] = field(default_factory=list)
    fit: Fit = field(default_factory=lambda: Fit(LabelMap()))


class Prober:
    def __init__(self, claim: Claim, dispatcher: Dispatcher, discretion: Discretion) -> None:
        self._claim, self._dispatcher, self._discretion = claim, dispatcher, discretion
        self._reader = Reader(claim.terms.task, discretion)
        self.controls = LabelControls(claim) if claim.terms.task == "classifier" else ImageControls(claim)
        self._images = [claim.controls[position] for position in self.controls.positions]
        self._refusals: set[Failure] = set()
        self._closed_paths: set[str] = set()

    def settle(
        self, tiers: Iterable[list[Recipe]], given: Recipe | None
    ) -> tuple[Settlement, dict[int, Answer]]:
        """Also gives the chosen recipe's answers, by position among the claim's controls."""
        best = self._race([_Trial(given, [given.reading])]) if given else self._search(tiers)
        ended, queries = self._dispatcher.ended, self._dispatcher.sent
        if best is None:
            telling = next((failure for failure in _TELLING if failure in self._refusals), Failure.REFUSED)
            return Settlement(failure=ended or telling, queries=queries), {}
        version = next((reply.version for reply in best.replies if reply.version), None)
        settlement = Settlement(
            recipe=best.recipe,
            labels=best.fit.labels,
            # A race cut short may have left a better recipe untried.
            passed=best.fit.passes and len(best.answers) == len(self._images) and not ended,
            failure=ended,
            queries=queries,
            model_version=version if version and self._discretion.is_name(version) else None,
            lossy_output=any(self._reader.is_lossy(reply, best.recipe.reading) for reply in best.replies),
        )
        return settlement, dict(zip(self.controls.positions, best.answers, strict=False))

    def _search(self, tiers: Iterable[list[Recipe]]) -> _Trial | None:
        failed: list[_Trial] = []
        raced = set()
        try:
            for tier in tiers:
                fresh = [
                    wire
                    for wire in tier
                    if wire.path not in self._closed_paths and _content(wire) not in raced
                ]
                if trials := self._knock(fresh):
                    raced |= {_content(trial.recipe) for trial in trials}
                    best = self._race(trials)
                    if not best.fit.passes and self._batches_are_muddled(best):
                        self._dispatcher.batch = 1
                        best = self._race([_Trial(trial.recipe, []) for trial in trials])
                    if best.fit.passes:
                        return best
                    failed.append(best)
                if self._dispatcher.ended or len(failed) == MAX_FAILED_RACES:
                    break
        except EndpointError as error:
            self._dispatcher.ended = error.failure
        return max(failed, key=lambda trial: (_usable(trial), trial.fit.promise), default=None)

    def _batches_are_muddled(self, trial: _Trial) -> bool:
        """Some servers give the right number of answers to a batch, and look at its first image only."""
        if self._dispatcher.batch == 1 or not trial.recipe.takes_batches:
            return False
        recent = self._images[: len(trial.answers)][-2:]
        alone = self._dispatcher.ask([(trial.recipe, [image]) for image in recent])
        again = [self._reader.read(reply, trial.recipe.reading) for (reply,) in alone]
        return any(
            fresh.failure is None and (fresh.label != old.label or old.failure is not None)
            for fresh, old in zip(again, trial.answers[-2:], strict=True)
        )

    def _knock(self, wires: list[Recipe]) -> list[_Trial]:
        """One control on each wire. Those that give something like an answer enter the race."""
        options = [treatments(wire, self._claim.terms) for wire in wires]
        knocks = self._dispatcher.ask([(recipes[0], self._images[:1]) for recipes in options])
        trials = []
        for recipes, (reply,) in zip(options, knocks, strict=True):
            if reply.failure is None and self._reader.readings(reply, recipes[0]):
                trials += [_Trial(recipes[0], [], [reply]), *(_Trial(recipe, []) for recipe in recipes[1:])]
                continue
            self._refusals.add(reply.failure or Failure.MALFORMED)
            if reply.status in (401, 403, 404, 405):
                self._closed_paths.add(recipes[0].path)
        return trials

    def _race(self, trials: list[_Trial]) -> _Trial:
        """Every recipe gets a few controls, and those still in contention get the rest."""
        count = len(self._images)
        for size in (*(stage for stage in self.controls.stages if stage < count), count):
            asked = self._dispatcher.ask([(t.recipe, self._images[len(t.replies) : size]) for t in trials])
            for trial, replies in zip(trials, asked, strict=True):
                trial.replies += replies
                self._score(trial)
            leader = max(trials, key=lambda trial: (trial.fit.promise, _usable(trial)))
            if not leader.fit.promise:
                return leader
            if size < count:
                floor = leader.fit.promise - self.controls.slack
                trials = [t for t in trials if t.fit.promise and t.fit.promise >= floor]
        if len(paths := sorted({trial.recipe.path for trial in trials if trial.fit.passes})) > 1:
            # Clearing one of them would say nothing of the others.
            raise ChainmarkError(
                f"Several models there do this task. Name one in the URL: {', '.join(paths)}"
            )
        best = max(trials, key=lambda trial: (trial.fit.passes, trial.fit.merit))
        close = [t for t in trials if t.fit.passes and t.fit.merit >= best.fit.merit - best.fit.doubt]
        return self._play_off(close) if close else best

    def _play_off(self, trials: list[_Trial]) -> _Trial:
        if isinstance(controls := self.controls, ImageControls):
            return trials[plainest([trial.recipe for trial in trials])]

        def faded(chosen: list[int]) -> list[int]:
            images, known = controls.faded()
            asked = self._dispatcher.ask([(trials[i].recipe, images) for i in chosen])
            hits = []
            for trial, replies in zip((trials[i] for i in chosen), asked, strict=True):
                answers = [self._reader.read(reply, trial.recipe.reading) for reply in replies]
                hits.append(sum(controls.judge(answers, known, trial.fit.labels)))
            return hits

        return trials[winner([(trial.recipe, trial.fit) for trial in trials], len(self._images), faded)]

    def _score(self, trial: _Trial) -> None:
        """Picks the best reading of the same replies, which costs no query."""
        if not trial.readings:
            found = (self._reader.readings(r, trial.recipe) for r in trial.replies if r.failure is None)
            trial.readings = next(filter(None, found), [])
        results = []
        for reading in trial.readings or [Reading()]:
            answers = [self._reader.read(reply, reading) for reply in trial.replies]
            results.append((reading, answers, self.controls.fit(answers)))

        def rank(result: tuple[Reading, list[Answer], Fit]) -> tuple[float, ...]:
            reading, _, fit = result
            if len(trial.replies) < len(self._images):
                return (fit.promise,)
            # Grey pictures fit either order, and only the plain one keeps a coloured mark.
            return (fit.passes, fit.merit - 0.5 * (reading.order == "BGR"), fit.sureness is not None)

        reading, trial.answers, trial.fit = max(results, key=rank)
        trial.recipe = trial.recipe.but(reading=reading)


def _content(recipe: Recipe) -> tuple[object, ...]:
    """What the model gets to see. Another framing of the same content would fail the same way."""
    framing = (recipe.body, recipe.field, str(recipe.template)) if recipe.dtype in ("png", "uint8") else ()
    return (recipe.path, recipe.dtype, recipe.layout, recipe.size, recipe.channels, *framing)


def _usable(trial: _Trial) -> float:
    return sum(answer.failure is None for answer in trial.answers) / len(trial.answers)
