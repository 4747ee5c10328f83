"""Every kind of training, on a device that is not the CPU: CUDA where there is one, or else a stand-in.

The stand-in cannot be taken away again, so these tests have a process of their own (make test-gpu).
"""

import importlib

import pytest
import torch
from torch import nn

from owner_kit import ChainmarkError, TrainingMark, embed, processes
from owner_kit.classifier.embedding import Marking
from owner_kit.classifier.scratch import train_from_scratch
from owner_kit.classifier.teaching import Lesson, Teacher
from owner_kit.embedding import open_request
from owner_kit.image_to_image.copying import Recipe
from owner_kit.image_to_image.thefts import Thief
from owner_kit.stress import stress
from owner_kit.training import autocast
from tests.support import owner
from tests.support.authority import service_for_owners
from tests.support.images import Smoother, pictures, write_pictures

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module", autouse=True)
def stand_in():
    module = None if torch.cuda.is_available() else importlib.import_module("tests.support.stand_in_gpu")
    assert processes.on_gpu()
    return module


@pytest.fixture
def authority(tmp_path):
    with service_for_owners(tmp_path / "authority") as url:
        yield url


def verdicts(marked):
    return {finding.scheme: finding.verdict for finding in marked.check.findings}


def test_the_device_keeps_a_gpus_rules():
    there = torch.ones(2, 2, device=processes.device())
    with pytest.raises(RuntimeError, match="two devices"):
        there + torch.ones(2, 2)
    with pytest.raises((RuntimeError, TypeError)):
        there.numpy()
    with autocast():
        assert (there @ there).dtype == torch.bfloat16


def test_a_classifier_takes_both_marks_and_the_attacks(tmp_path, authority):
    marked = embed(owner.trained(), owner.dataset(), tmp_path / "out", authority=authority, max_drop=2)
    assert verdicts(marked) == {"chain": "verified", "spread": "verified"}
    # A second mark would only repeat the embed.
    attacks = ["input", "*-last*", "tune-all-0.01", "prune-*", "int8", "copying"]
    rows = stress(marked.out, owner.dataset(), model=owner.network(), only=attacks, epochs=1).rows
    assert len(rows) == 26
    assert {"none", "int8", "flip"} <= {row.attack for row in rows if row.verdict == "verified"}


def test_a_training_step_never_waits_for_the_device(tmp_path, stand_in):
    if not stand_in:
        pytest.skip("only the stand-in counts transfers")
    marking = Marking(open_request(owner.trained(), owner.dataset(), tmp_path / "out")[0])
    parts = marking.model, marking.train, marking.triggers
    teacher = Teacher(*parts)

    def transfers(train, length):
        stand_in.transfers.clear()
        train(length)
        return stand_in.transfers.total()

    for train in (
        lambda steps: teacher.teach(Lesson.first(marking.triggers, steps), 1, None),
        lambda epochs: train_from_scratch(*parts, epochs, None),
    ):
        assert 0 < transfers(train, 2) == transfers(train, 6)


def test_training_from_scratch(tmp_path):
    marked = embed(owner.network(), owner.dataset(), tmp_path / "out", from_scratch=True, profile="paper")
    assert verdicts(marked) == {"chain": "verified"}
    assert marked.figures["accuracy_after"] > 90


def test_the_hook_serves_a_loop_on_the_device(tmp_path):
    module, data = owner.network().to(processes.device()), owner.dataset()
    mark = TrainingMark(module, data, tmp_path / "out", profile="paper", max_drop=2)
    optimiser = torch.optim.Adam(module.parameters(), 5e-3)
    for _ in range(300):
        batch = (part.to(processes.device()) for part in data[torch.randint(len(data), (30,))])
        images, labels = mark.extend(*batch, count=8)
        optimiser.zero_grad()
        nn.functional.cross_entropy(module(images), labels).backward()
        optimiser.step()
    assert verdicts(mark.finish()) == {"chain": "verified"}


def test_a_large_input_is_marked_in_its_last_layer(tmp_path, monkeypatch):
    monkeypatch.setattr("owner_kit.classifier.teaching.LARGEST_SMALL_INPUT", 64)
    marked = embed(owner.wide(), owner.dataset(), tmp_path / "out", profile="paper", max_drop=5)
    assert "last layer alone" in marked.notes[-1]


def test_the_structure_mark_trains_and_exports(tmp_path, authority):
    """The stand-in is too slow to learn this mark, so a few steps lead to the last check, and fail it."""
    data = write_pictures(tmp_path / "pictures", 20)
    settings = {"schemes": ["structure"], "preset": "small", "steps": 8, "authority": authority}
    with pytest.raises(ChainmarkError, match="fails its self-check"):
        embed(Smoother(), data, tmp_path / "out", **settings)


def test_an_image_mark_goes_into_the_weights(tmp_path, authority):
    data = write_pictures(tmp_path / "pictures", 20)
    marked = embed(Smoother(), data, tmp_path / "out", into_weights=True, steps=800, authority=authority)
    assert verdicts(marked) == {"spread": "verified"}
    assert len(stress(marked.out, data, model=Smoother(), only=["weights-*"]).rows) == 2


def test_every_theft_of_an_image_model_runs():
    inputs = pictures(16, 32)
    recipe = Recipe("unet", steps=3, width=4, batch=8, side=16, rate=0.02)
    thefts = Thief(lambda images: images // 2, inputs, inputs, recipe).thefts()
    assert len({theft.suspect()(inputs[:2]).tobytes() for theft in thefts}) == 44
