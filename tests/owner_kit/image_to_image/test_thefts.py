import numpy as np
import pytest
import torch

from nets.image_to_image.augmentation import OPERATIONS
from owner_kit.data import Sample, Source
from owner_kit.image_to_image import tampering
from owner_kit.image_to_image.copying import Recipe
from owner_kit.image_to_image.curriculum import STEPS_PER_WINDOW, Curriculum
from owner_kit.image_to_image.examples import Examples, windows
from owner_kit.image_to_image.quality import psnr
from owner_kit.image_to_image.thefts import Thief, pruned
from protocol.errors import ChainmarkError
from tests.support.images import Smoother, pictures

INPUTS = pictures(16, 32)


def darker(images):
    return (images * 0.9).astype(np.uint8)


def test_every_theft_runs_and_gives_its_own_suspect():
    thief = Thief(darker, INPUTS, INPUTS, Recipe("unet", steps=3, width=4, batch=8, side=16, rate=0.02))
    answers = {theft.name: theft.suspect()(INPUTS[:2]) for theft in thief.thefts()}
    assert len(answers) == 44
    assert len({pictures.tobytes() for pictures in answers.values()}) == len(answers)


def test_thefts_that_need_clean_pairs_are_left_out_without_them():
    names = [theft.name for theft in Thief(darker, INPUTS, None, Recipe("unet", 1)).thefts()]
    assert len(names) == 39
    assert not [name for name in names if "clean" in name or "corrected" in name or "tuned" in name]


def test_colour_correction_undoes_a_change_of_colour():
    assert (
        psnr(tampering.colour_correction(darker(INPUTS[:8]), INPUTS[:8])(darker(INPUTS[8:])), INPUTS[8:]) > 50
    )


def test_mixing_and_pruning_take_their_stated_shares():
    mix = tampering.mixed(Examples(INPUTS, 0 * INPUTS), Examples(INPUTS, INPUTS), 50)
    assert mix.outputs.any(axis=(1, 2, 3)).sum() == 8
    assert (pruned(Smoother()).spare[0].weight == 0).float().mean() == pytest.approx(0.3, abs=0.01)


def test_windows_keep_an_enlarged_target_aligned():
    source = Source(4, lambda index: Sample(INPUTS[index], target=INPUTS[index].repeat(2, 0).repeat(2, 1)))
    found = windows(source, (16, 20, 3), 16, whole=False)
    assert len(found) == 16
    assert (found.outputs[:, ::2, ::2] == found.inputs).all()


def stages(loss, accuracy, windows):
    curriculum, seen = Curriculum(steps=20_000), []
    for step in range(windows * STEPS_PER_WINDOW):
        seen.append(len(curriculum.current(step)))
        curriculum.record(torch.tensor(loss(step)), torch.tensor(accuracy))
    return seen


def test_an_augmentation_is_added_only_when_the_loss_has_settled():
    assert max(stages(lambda step: 0.99**step, 0.8, 10)) == 0
    assert stages(lambda step: 1.0, 0.8, 10)[:: 2 * STEPS_PER_WINDOW] == list(range(len(OPERATIONS) + 1))


def test_a_stall_is_reported():
    with pytest.raises(ChainmarkError, match="stalled"):
        stages(lambda step: 1.0, 0.5, 70)
