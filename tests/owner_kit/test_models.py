import numpy as np
import pytest
import torch
from torch import nn

from owner_kit.classifier.scores import scores
from owner_kit.data import open_data
from owner_kit.export import export_onnx
from owner_kit.models import ModelCard, load_model
from owner_kit.onnx_model import OnnxModel
from protocol.errors import ChainmarkError
from protocol.pixels import decode
from tests.support import owner
from tests.support.shared import ROOT, shared


@pytest.mark.parametrize(
    "as_saved",
    [
        lambda state: state,
        lambda state: {"state_dict": {f"module.{name}": value for name, value in state.items()}, "epoch": 3},
        lambda state: {"model": {f"_orig_mod.{name}": value.half() for name, value in state.items()}},
    ],
)
def test_checkpoints_as_people_save_them(tmp_path, as_saved):
    torch.save(as_saved(owner.trained().state_dict()), tmp_path / "checkpoint.th")
    loaded = load_model(owner.FACTORY, tmp_path / "checkpoint.th")
    for found, expected in zip(loaded.parameters(), owner.trained().parameters(), strict=True):
        assert torch.allclose(found, expected, atol=1e-3)


def test_a_pickled_module_is_never_run(tmp_path):
    torch.save(nn.Linear(2, 2), tmp_path / "whole.pt")
    with pytest.raises(ChainmarkError, match="more than weights"):
        load_model(owner.FACTORY, tmp_path / "whole.pt")


def test_a_factory_is_found_in_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "my_own_net.py").write_text("from torch import nn\ndef make():\n    return nn.Linear(3, 7)\n")
    monkeypatch.chdir(tmp_path)
    assert load_model("my_own_net:make").inner.out_features == 7


def test_the_papers_resnet_has_its_known_size():
    assert sum(p.numel() for p in load_model("resnet18", untrained_classes=10).parameters()) == 11_173_962
    with pytest.raises(ChainmarkError, match="--weights"):
        load_model("resnet18")


@pytest.mark.parametrize("name", ["resnet20", "resnet56"])
def test_published_weights_recognise_ships(name):
    model = load_model(name, shared(f"data/weights/cifar10-{name}.safetensors")).eval()
    sheet = torch.from_numpy(decode(shared("data/cifar10/test/ship.webp").read_bytes(), "ships"))
    assert (scores(model, torch.stack(sheet[:32].split(32, dim=1))).argmax(1) == 8).sum() >= 44


@pytest.mark.slow
def test_a_hugging_face_model_keeps_its_preprocessing_and_loads_back(tmp_path):
    import transformers

    config = transformers.ResNetConfig(
        embedding_size=16,
        hidden_sizes=[32, 64],
        depths=[1, 1],
        layer_type="basic",
        id2label=dict(enumerate(owner.NAMES)),
    )
    transformers.ResNetForImageClassification(config).save_pretrained(tmp_path / "hub")
    (tmp_path / "hub" / "preprocessor_config.json").write_text(
        '{"image_processor_type": "ConvNextImageProcessor", "size": 16, "crop_pct": 0.875,'
        ' "image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.2, 0.2]}'
    )
    data = owner.write_classes(tmp_path / "data")
    flags = ["--from-scratch", "--epochs", 40, "--profile", "paper", "--max-drop", 5]
    result = owner.owner_kit(
        "embed", "--model", f"hf:{tmp_path / 'hub'}", "--data", data, "--out", tmp_path / "out", *flags
    )
    assert result.exit_code == 0, result.output

    picture = next((data / owner.NAMES[3]).iterdir())
    assert (
        transformers.pipeline("image-classification", str(tmp_path / "out"))(str(picture))[0]["label"]
        == owner.NAMES[3]
    )
    assert (
        owner.owner_kit("stress", tmp_path / "out", "--data", data, "--only", "int8").stdout.count(
            " verified"
        )
        == 2
    )


class Flattening(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.conv, self.linear = nn.Conv2d(channels, 4, 4, stride=4), nn.Linear(64, 10)

    def forward(self, x):
        return self.linear(self.conv(x).view(len(x), -1)).squeeze()


@pytest.mark.parametrize("channels", [1, 3])
def test_a_module_that_views_and_squeezes_runs_and_exports(tmp_path, channels):
    images = owner.pictures(257)[0]
    model = load_model(Flattening(channels))
    assert model.settle(open_data(list(images)).train) == "classifier"
    assert model.shape == (16, 16, channels)
    export_onnx(model, model.shape, "classifier", tmp_path / "model.onnx")
    images = images[..., :channels].copy()
    expected = scores(model, torch.from_numpy(images))
    assert np.allclose(OnnxModel(tmp_path / "model.onnx").run(images), expected, atol=1e-4)


def test_the_input_size_is_guessed_only_where_the_images_agree():
    def settled(sizes):
        model = load_model("resnet20", untrained_classes=2)
        model.settle(open_data([np.zeros((*size, 3), np.uint8) for size in sizes]).train)
        return model.shape

    assert settled([(8, 8)] * 5 + [(9, 30), (20, 20), (7, 7)]) == (8, 8, 3)
    with pytest.raises(ChainmarkError, match="--size"):
        settled([(8, 12)] * 5 + [(12, 8)] * 3)


def test_a_frozen_model_card_opens():
    card = ModelCard.read(ROOT / "tests" / "fixtures" / "classifier-v1")
    assert (card.name, card.shape, card.classes[-1]) == ("resnet20", (32, 32, 3), "truck")
