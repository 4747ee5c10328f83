"""Gets many images answered quickly: in batches, several at a time, within the budget."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from authority.endpoints.recipe import Recipe
from authority.endpoints.replies import SHAPE_ERRORS, EndpointError, Reply, Send
from authority.endpoints.target import Target
from protocol.answers import Failure
from protocol.pixels import Pixels

BATCH_VALUES = {"binary": 1 << 21, "json": 1 << 18}
GRACE_SECONDS = 2

Deliver = Callable[[int, Reply], None]


@dataclass(frozen=True)
class Errand:
    recipe: Recipe
    images: Sequence[Pixels]
    deliver: Deliver  # Called with each image's position and reply, one call at a time.


class Dispatcher:
    def __init__(self, send: Send, target: Target) -> None:
        self._send, self._target = send, target
        self._lock = threading.Lock()
        self.batch = target.batch  # Halves whenever a batch is refused.
        self.sent = 0
        self.ended: Failure | None = None
        self._quickest = math.inf

    def ask(self, questions: Sequence[tuple[Recipe, Sequence[Pixels]]]) -> list[list[Reply]]:
        found: list[dict[int, Reply]] = [{} for _ in questions]
        self.run(
            [Errand(*question, into.__setitem__) for question, into in zip(questions, found, strict=True)]
        )
        return [[replies[position] for position in range(len(replies))] for replies in found]

    def run(self, errands: Sequence[Errand]) -> None:
        # So much may be in flight that even a server working on one image at a time answers in time.
        in_flight = max(1, int(self._target.timeout / 2 / max(self._quickest, 1e-4)))
        size = min(self.batch, in_flight) if self._quickest < math.inf else self.batch
        queue = deque((errand, span) for errand in errands for span in _spans(errand, size))
        widest = max((len(span) for _, span in queue), default=1)
        workers = self._target.concurrency
        workers = min(workers, in_flight // widest) if self._quickest < math.inf else workers
        crashes: list[BaseException] = []

        def work() -> None:
            try:
                while not crashes:
                    with self._lock:
                        if not queue:
                            return
                        errand, span = queue.popleft()
                    self._settle(errand, span, crashes)
            except BaseException as error:
                crashes.append(error)

        # Daemon threads, so that a server that hangs cannot hold up Ctrl-C.
        threads = [
            threading.Thread(target=work, daemon=True) for _ in range(min(len(queue), max(1, workers)))
        ]
        try:
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
        except BaseException as interruption:
            crashes.append(interruption)
            # Replies already on their way are worth keeping: each saves sending a trigger twice.
            deadline = time.monotonic() + GRACE_SECONDS
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join(max(0, deadline - time.monotonic()))
            raise
        if crashes:
            raise crashes[0]

    def _settle(self, errand: Errand, span: range, crashes: list[BaseException]) -> None:
        parts = [(span, 0)]  # Each with the attempts already spent on it.
        while parts and not crashes:
            span, attempts = parts.pop()
            if len(span) > (size := self.batch):
                parts += [(span[size:], attempts), (span[:size], attempts)]
                continue
            try:
                replies = self._request(errand.recipe, [errand.images[position] for position in span])
            except EndpointError as error:
                attempts += error.attempts
                if self._is_worth_repeating(error, len(span), attempts):
                    parts.append((span, attempts))
                    continue
                replies = [Reply(failure=error.failure, attempts=0, status=error.status)] * len(span)
            with self._lock:
                for position, reply in zip(span, replies, strict=True):
                    errand.deliver(position, replace(reply, attempts=attempts + reply.attempts))

    def _is_worth_repeating(self, error: EndpointError, count: int, attempts: int) -> bool:
        with self._lock:
            if error.final:
                self.ended = error.failure
                return False
            if count > 1:
                self.batch = min(self.batch, 2 ** math.ceil(math.log2(count) - 1))
                return True
        # A 500 more often means a bad request than a passing fault, so it gets one more try at most.
        return error.failure is Failure.SERVER_ERROR and attempts == 1

    def _request(self, recipe: Recipe, images: Sequence[Pixels]) -> list[Reply]:
        with self._lock:
            left = math.inf if self._target.budget is None else self._target.budget - self.sent
            if self.ended or len(images) > left:
                unsent = EndpointError(self.ended or Failure.OVER_BUDGET, final=bool(self.ended) or not left)
                unsent.attempts = 0
                raise unsent
            self.sent += len(images)
        try:
            replies = self._send(recipe, images)
        except SHAPE_ERRORS:
            raise EndpointError(Failure.MALFORMED) from None
        with self._lock:
            self._quickest = min(self._quickest, replies[0].seconds / len(images))
        return replies


def _spans(errand: Errand, size: int) -> list[range]:
    """Runs of neighbours, so a batch's size and members say nothing about what is in it."""
    recipe, images = errand.recipe, errand.images
    if not images or not recipe.takes_batches or len({image.shape for image in images}) > 1:
        size = 1
    else:
        values = math.prod(recipe.size or images[0].shape[:2]) * (recipe.channels or images[0].shape[2])
        size = max(1, min(size, BATCH_VALUES[recipe.body] // values))
    return [range(start, min(start + size, len(images))) for start in range(0, len(images), size)]
