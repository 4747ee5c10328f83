"""The owner's module behind one calling convention: float NCHW in [0, 1] to one tensor."""

from collections import Counter
from itertools import product
from pathlib import Path
from statistics import mode
from typing import Any, Literal, Self

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from owner_kit import processes
from owner_kit.data import Source
from owner_kit.training import place
from protocol.claim import Shape, Task
from protocol.errors import ChainmarkError, first_line
from protocol.records import Record

CARD_NAME = "model.json"
INSPECTED = 64
LARGEST_GUESS = 512


class ModelCard(Record):
    """How to rebuild and feed the model. It lies in OUT, so it says nothing about the mark."""

    format: Literal["model-card/v1"] = "model-card/v1"
    name: str | None = None
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    shape: Shape | None = None
    crop: float = 1.0  # the central share of a photograph that the model is shown
    classes: tuple[str, ...] = ()

    @classmethod
    def read(cls, out: Path) -> Self:
        if not (out / CARD_NAME).is_file():
            raise ChainmarkError(f"{out} has no {CARD_NAME}. Give the folder that `owner-kit embed` wrote.")
        return cls.from_json((out / CARD_NAME).read_bytes(), str(out / CARD_NAME))

    def write(self, out: Path) -> None:
        (out / CARD_NAME).write_bytes(self.canonical())


class Model(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, inner: nn.Module, card: ModelCard) -> None:
        super().__init__()
        self.inner, self.card = inner, card
        self._channels_last = True  # False for a module that calls .view() on a feature map
        self.describe()

    def describe(self, **changes: Any) -> None:
        self.card = self.card.model_copy(update=changes)
        if {len(self.card.mean), len(self.card.std)} - {1, 3} or min(self.card.std) <= 0:
            raise ChainmarkError("--mean and --std each take one number or three, and --std is above 0.")
        device = next((parameter.device for parameter in self.parameters()), None)
        for name in ("mean", "std"):
            values = torch.tensor(getattr(self.card, name), dtype=torch.float32, device=device)
            self.register_buffer(name, values.view(-1, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        normalised = (images - self.mean) / self.std
        output = self.inner(
            normalised if self._channels_last else normalised.clone(memory_format=torch.contiguous_format)
        )
        output = getattr(output, "logits", output)
        result: Tensor = output[0] if isinstance(output, tuple | list) else output
        return result

    @property
    def shape(self) -> Shape:
        assert self.card.shape, "settle() comes first"
        return self.card.shape

    def settle(self, images: Source, size: tuple[int, int] | None = None) -> Task:
        """Place the model, fix its input shape by trial runs, and tell from the output what it does."""
        shapes = [sample.image.shape for sample in iter(images.shuffled(INSPECTED))]
        usual, share = Counter(shape[:2] for shape in shapes).most_common(1)[0]
        height, width = size or (self.card.shape or usual)[:2]
        channels = self.card.shape[2] if self.card.shape else mode(shape[2] for shape in shapes)
        problems = []
        for depth, channels_last in product((channels, 4 - channels), (True, False)):
            self._channels_last = channels_last
            place(self.float().eval(), channels_last)
            noise = torch.rand(2, height, width, depth, device=processes.device())
            try:
                with torch.no_grad():
                    output = self(noise.permute(0, 3, 1, 2))
            except Exception as error:
                problems.append(first_line(error))
                continue
            task = _task_of(output)
            # A pooling classifier accepts any size, so a wrong guess would go unnoticed.
            agreed = share == len(shapes) or (height == width and 2 * share > len(shapes))
            if task == "classifier" and not (
                size or self.card.shape or (agreed and min(usual) <= LARGEST_GUESS)
            ):
                raise ChainmarkError(
                    "The images are large or of many sizes. Give the model's own with --size."
                )
            self.describe(shape=(height, width, max(depth, len(self.card.mean), len(self.card.std))))
            return task
        raise ChainmarkError(
            f"The model fails on {height}×{width} images ({problems[1]}). Give its input size with --size."
        )

    def save_weights(self, folder: Path) -> None:
        """Under the owner's own parameter names, so that their module loads the file."""
        state = {
            name: value.detach().cpu().contiguous().clone() for name, value in self.inner.state_dict().items()
        }
        save_file(state, folder / "model.safetensors")


def _task_of(output: object) -> Task:
    if isinstance(output, Tensor) and output.ndim == 2 and output.shape[1] > 1:
        return "classifier"
    if isinstance(output, Tensor) and output.ndim == 4 and output.shape[1] in (1, 3):
        return "image-to-image"
    found = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
    raise ChainmarkError(
        f"The model returns {found}. It must return a score for each class, or an NCHW image."
    )
