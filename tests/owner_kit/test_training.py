import pytest
import torch
from torch import nn

from nets.distortion import distort, flip_and_shift
from owner_kit import training
from owner_kit.classifier.optimiser import WhitenedAdam, measure_whiteners
from owner_kit.data.feed import to_float
from protocol.errors import ChainmarkError
from tests.support.classifiers import smooth_images


def run(checkpoint, stop_at=None):
    torch.manual_seed(0)
    module = nn.Sequential(nn.Conv2d(2, 3, 3))
    optimiser = WhitenedAdam(module, measure_whiteners(module, lambda: module(torch.rand(8, 2, 5, 5))), 0.1)

    def loss(step):
        if step == stop_at:
            raise KeyboardInterrupt
        return module(torch.rand(4, 2, 5, 5)).square().mean()

    training.train(module, loss, optimiser, 12, label="Test", checkpoint=checkpoint)
    return module[0].weight


def test_a_resumed_run_equals_an_unbroken_one(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "state.pt", stop_at=7)
    assert torch.equal(run(tmp_path / "state.pt", stop_at=0), run(None))


def test_a_loss_that_is_not_finite_stops_the_run():
    module = nn.Linear(1, 1)
    with pytest.raises(ChainmarkError, match="not finite"):
        training.train(
            module, lambda _: module.bias.sum() / 0, torch.optim.SGD(module.parameters()), 3, label="Test"
        )


def test_whitening_learns_a_new_input_with_less_harm_to_ordinary_ones():
    images = to_float(torch.from_numpy(smooth_images(200, (4, 4, 3)) // 4 + 100))
    ordinary, new = images[1:], 1 - 2 * images[:1]

    def harm(whiten):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Conv2d(3, 1, 4, bias=False))
        before, target = model(ordinary).detach(), model(new).detach() + 1
        optimiser = WhitenedAdam(
            model, measure_whiteners(model, lambda: model(ordinary)) if whiten else {}, 0.3
        )
        training.train(model, lambda _: (model(new) - target).square().sum(), optimiser, 200, label="Test")
        assert abs(model(new) - target) < 0.05
        return (model(ordinary) - before).square().mean()

    assert harm(whiten=True) < harm(whiten=False) / 4


@pytest.mark.parametrize("shape", [(32, 32, 3), (13, 21, 1)])
def test_distortions_change_a_picture_and_keep_it_a_picture(shape):
    torch.manual_seed(0)
    images = to_float(torch.from_numpy(smooth_images(64, shape)))
    for changed in (distort(images), flip_and_shift(images)):
        assert changed.shape == images.shape
        error = torch.minimum(*((view - images).abs().mean((1, 2, 3)) for view in (changed, changed.flip(3))))
        assert 0.01 < error.mean() < 0.15
