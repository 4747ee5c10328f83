"""`embed`: open the model and the data, then hand over to the schemes for that kind of model."""

import hashlib
import os
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from pydantic import ValidationError
from torch import nn

from owner_kit import processes
from owner_kit.client import AuthorityClient
from owner_kit.data import DataLike, open_data
from owner_kit.models import Model, load_model
from owner_kit.output import Output
from owner_kit.request import Marked, Options, Request
from protocol.claim import Task
from protocol.errors import ChainmarkError

PathLike = str | os.PathLike[str]


def embed(model: nn.Module | str, data: DataLike, out: PathLike, **settings: Any) -> Marked:
    """Mark a copy of `model`, and write it to the folder `out` with the secret `out`.claim beside it.

    `model` is a module that takes float NCHW in [0, 1], or a name as `--model` takes it. `data` is a
    Dataset or a path. `settings` are the flags of `owner-kit embed` as keywords, such as `mean`, `std`,
    `profile` and `max_drop`. An interrupted call carries on when repeated.

    Raises ChainmarkError, and writes nothing, on bad input or if the mark misses its margin or budget.
    """
    with processes.joined():
        request, task = open_request(model, data, out, **settings)
        try:
            if task == "classifier":
                from owner_kit.classifier.embedding import embed_classifier

                return embed_classifier(request)
            from owner_kit.image_to_image.embedding import embed_image_model

            return embed_image_model(request)
        except ChainmarkError:
            # Not in step with the other processes, which may never have met this error.
            if processes.rank() == 0:
                request.output.discard()
            raise


def open_request(
    model: nn.Module | str,
    data: DataLike,
    out: PathLike,
    *,
    weights: PathLike | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    size: int | tuple[int, int] | None = None,
    authority: str | None = None,
    **flags: Any,
) -> tuple[Request, Task]:
    """Everything that can be refused before training is refused here."""
    options = _options(flags)
    output = Output(out)
    client = AuthorityClient(authority) if authority else None
    if client:
        client.check()
    opened = open_data(data, tuple(mean or (0,)), tuple(std or (1,)))
    images = opened.split()[0]
    classes = opened.class_count() if options.from_scratch else None
    loaded = load_model(model if isinstance(model, str) else deepcopy(model), weights, mean, std, classes)
    task = loaded.settle(images, (size, size) if isinstance(size, int) else size)

    def begin() -> None:
        weights_digest = None if options.from_scratch else _digest(loaded)
        card = loaded.card.model_dump(mode="json")
        output.begin([options.model_dump(mode="json"), card, weights_digest, len(opened.train), authority])
        loaded.card.write(output.staging)

    processes.on_first(begin)
    return Request(loaded, opened, output, options, client), task


def _options(flags: dict[str, Any]) -> Options:
    try:
        return Options(**flags)
    except ValidationError as error:
        problem = error.errors()[0]
        raise ChainmarkError(f"The setting {problem['loc'][0]!r} is not valid: {problem['msg']}.") from None


def _digest(model: Model) -> str:
    digest = hashlib.sha256()
    for parameter in model.parameters():
        digest.update(parameter.detach().cpu().numpy().tobytes())
    return digest.hexdigest()
