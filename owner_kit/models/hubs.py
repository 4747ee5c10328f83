"""Published classifiers by name, with their own preprocessing and class names, saved in their own layout."""

from pathlib import Path
from typing import Any

from owner_kit.models.model import Model, ModelCard
from protocol.errors import ChainmarkError, first_line


class _HuggingFaceModel(Model):
    processor: Any

    def save_weights(self, folder: Path) -> None:
        inner: Any = self.inner
        state = {name: value.contiguous() for name, value in inner.state_dict().items()}
        inner.save_pretrained(folder, state_dict=state)
        self.processor.save_pretrained(folder)


class _TimmModel(Model):
    def save_weights(self, folder: Path) -> None:
        from timm.models._hub import save_config_for_hf

        super().save_weights(folder)
        save_config_for_hf(self.inner, folder / "config.json")


def load_hugging_face(name: str) -> Model:
    try:
        import transformers
        from transformers.models.auto.image_processing_auto import AutoImageProcessor
    except ImportError:
        raise ChainmarkError("hf: models need transformers. Install Chainmark's [hf] extra.") from None
    transformers.logging.disable_progress_bar()
    try:
        inner = transformers.AutoModelForImageClassification.from_pretrained(name)
        processor = AutoImageProcessor.from_pretrained(name)
    except (OSError, ValueError) as error:
        raise ChainmarkError(
            f"hf:{name} could not be loaded ({first_line(error)}). Check its name."
        ) from None
    settings = processor.to_dict()
    resized = _sides(settings["size"])
    height, width = _sides(settings["crop_size"]) if settings.get("do_center_crop") else resized
    normalises = settings.get("do_normalize", True)
    card = ModelCard(
        name=f"hf:{name}",
        mean=settings["image_mean"] if normalises else (0.0,),
        std=settings["image_std"] if normalises else (1.0,),
        shape=(height, width, 3),
        crop=settings.get("crop_pct") or height / resized[0],
        classes=tuple(inner.config.id2label[index] for index in range(inner.config.num_labels)),
    )
    model = _HuggingFaceModel(inner, card)
    model.processor = processor
    return model


def load_timm(name: str) -> Model:
    try:
        import timm
        import timm.data
    except ImportError:
        raise ChainmarkError("timm: models need timm. Install Chainmark's [timm] extra.") from None
    try:
        inner = timm.create_model(name, pretrained=True)
    except (OSError, RuntimeError, ValueError) as error:
        raise ChainmarkError(
            f"timm:{name} could not be loaded ({first_line(error)}). Check its name."
        ) from None
    settings = timm.data.resolve_model_data_config(inner)
    channels, height, width = settings["input_size"]
    classes = inner.pretrained_cfg.get("label_names", ())
    if not classes and (subset := timm.data.infer_imagenet_subset(inner)):
        info = timm.data.ImageNetInfo(subset)
        classes = [info.index_to_description(index) for index in range(info.num_classes())]
    card = ModelCard(
        name=f"timm:{name}",
        mean=settings["mean"],
        std=settings["std"],
        shape=(height, width, channels),
        crop=settings["crop_pct"],
        classes=tuple(classes),
    )
    return _TimmModel(inner, card)


def _sides(size: dict[str, int]) -> tuple[int, int]:
    return size.get("height") or size["shortest_edge"], size.get("width") or size["shortest_edge"]
