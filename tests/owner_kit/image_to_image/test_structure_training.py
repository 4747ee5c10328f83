from dataclasses import replace

import pytest
import torch

from nets.image_to_image.structures import Sobel
from owner_kit import training
from owner_kit.image_to_image.drafting import StructureDraft
from owner_kit.image_to_image.structure_training import PRESETS
from protocol.errors import ChainmarkError
from protocol.schemes.structure import StructureSettings
from tests.support.images import split_examples

TINY = replace(PRESETS["small"], hider=(4, 1), extractor=(4, 1), surrogate_width=4, steps=8, side=16)


def drafted(work, channels=3, finder=None):
    return StructureDraft(split_examples(channels)[1], finder or Sobel(), StructureSettings(), TINY, 38, work)


def weights(module):
    return torch.cat([parameter.detach().flatten() for parameter in module.parameters()])


@pytest.mark.parametrize(("channels", "half_precision"), [(3, False), (1, False), (3, True)])
def test_each_stage_trains_its_own_networks_and_is_kept(tmp_path, monkeypatch, channels, half_precision):
    monkeypatch.setattr(training, "autocast", lambda: torch.autocast("cpu", enabled=half_precision))
    trainer = drafted(tmp_path, channels).trainer
    networks = (trainer.hnet, trainer.exnet, trainer.critic, trainer.surrogate)
    for stage, changed in (
        (trainer.train_together, [True, True, True, False]),
        (trainer.train_against_surrogate, [False, True, False, True]),
    ):
        before = [weights(network) for network in networks]
        stage()
        assert [not weights(n).equal(old) for n, old in zip(networks, before, strict=True)] == changed
    again = drafted(tmp_path, channels).trainer
    again.train_together()
    again.train_against_surrogate()
    assert weights(again.exnet).equal(weights(trainer.exnet))


@pytest.mark.parametrize(
    ("finder", "message"),
    [(lambda images: images, "one channel"), (lambda images: 0 * images[:, :1], "next to none")],
)
def test_a_useless_structure_is_refused(tmp_path, finder, message):
    with pytest.raises(ChainmarkError, match=message):
        drafted(tmp_path, finder=finder)
