"""Opens a target, and lists the requests that it might take, likeliest first."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from authority.endpoints import gradio, oip, plain, presets
from authority.endpoints.client import Client
from authority.endpoints.discretion import Discretion
from authority.endpoints.onnx_file import OnnxFile
from authority.endpoints.presets import Tiers
from authority.endpoints.recipe import Recipe
from authority.endpoints.replies import Reply, Send
from authority.endpoints.target import Target
from protocol.claim import Shape, Terms
from protocol.errors import ChainmarkError
from protocol.pixels import Pixels

# Each kind of server: what its URLs look like, and the requests to try.
PRESETS: dict[str, tuple[str, Callable[[Client, Shape], Tiers]]] = {
    "oip": (r"/v2(/|$)", oip.discover),
    "gradio": (r"/gradio_api|/call/", gradio.discover),
    "tf-serving": (r"/v1/models/|:predict$", presets.tf_serving),
    "kserve-v1": (r"(?!)", presets.tf_serving),
    "torchserve": (r"/predictions/", presets.torchserve),
    "mlflow": (r"/invocations/?$", presets.mlflow),
    "bentoml": (r"(?!)", presets.bentoml),
    "hugging-face": (r"(?!)", presets.hugging_face),
}
# Once one of these has recognised the server, guessing would only waste queries.
SELF_DESCRIBING = (oip.discover, gradio.discover, presets.bentoml)
USUAL_SIZE = (224, 224)
MAX_RESIZED_TIERS = 2


@dataclass(frozen=True, repr=False)
class Endpoint:
    send: Send
    tiers: Iterable[list[Recipe]]  # Lazy: a later tier costs nothing once an earlier one has worked.
    discretion: Discretion
    location: str
    file_sha256: str | None = None
    certificate_sha256: Callable[[], str | None] = lambda: None


@contextmanager
def open_endpoint(target: Target, terms: Terms) -> Iterator[Endpoint]:
    if target.recipe and (target.recipe.protocol == "onnx") == target.is_url:
        wanted = "an ONNX file" if target.is_url else "a URL"
        raise ChainmarkError(f"The recipe is for {wanted}. Leave it out, or probe this model for its own.")
    if target.preset not in (None, *PRESETS):
        raise ChainmarkError(f"There is no such preset. Choose one of {', '.join(PRESETS)}.")
    if not target.is_url:
        path = Path(target.location)
        with OnnxFile(path) as model:
            discretion = Discretion(classes=terms.classes)
            yield Endpoint(model.send, model.discover(terms.shape), discretion, path.name, model.sha256)
        return
    with Client(target) as client:

        def send(recipe: Recipe, images: Sequence[Pixels]) -> list[Reply]:
            if recipe.protocol == "oip":
                return oip.send(client, recipe, images)
            adapter = gradio.send if recipe.protocol == "gradio" else plain.send
            return adapter(client, terms.task, recipe, images)

        discretion = Discretion(client.secrets, terms.classes)
        tiers = _tiers(client, terms, target.preset, discretion)
        yield Endpoint(send, tiers, discretion, client.public_url, None, lambda: client.certificate_sha256)


def _tiers(client: Client, terms: Terms, preset: str | None, discretion: Discretion) -> Tiers:
    hinted = [
        find
        for name, (pattern, find) in PRESETS.items()
        if name == preset or (not preset and re.search(pattern, client.path))
    ]
    unknown = [*SELF_DESCRIBING, presets.openapi, presets.usual, presets.mlflow, oip.discover_blind]
    finders = hinted if preset else dict.fromkeys([*hinted, *unknown])
    resizable: list[list[Recipe]] = []
    for find in finders:
        recognised = False
        for found in find(client, terms.shape):
            tier = [recipe for recipe in found if _is_publishable(recipe, client, discretion)]
            yield tier
            recognised |= bool(tier)
            if find in (*hinted, *SELF_DESCRIBING):
                resizable.append([recipe for recipe in tier if recipe.dtype != "png" and recipe.size is None])
        if recognised and find in SELF_DESCRIBING:
            break
    # A server that hides its size may want the usual one. Such requests are heavy, so few are tried.
    if terms.task == "classifier" and terms.shape[:2] != USUAL_SIZE:
        for tier in islice(filter(None, resizable), MAX_RESIZED_TIERS):
            yield [recipe.but(size=USUAL_SIZE, channels=3) for recipe in tier if "(" not in recipe.layout]


def _is_publishable(recipe: Recipe, client: Client, discretion: Discretion) -> bool:
    """Names in a recipe came from the server, and the recipe goes into a public report."""
    try:
        text = recipe.canonical()
        Recipe.from_json(text, "The recipe")
    except ChainmarkError:
        return False
    own_words = (recipe.path.removeprefix(client.path), recipe.field, str(recipe.template))
    return len(text) < 4000 and not any(map(discretion.leaks, own_words))
