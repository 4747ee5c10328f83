"""A classifier's spread mark, beside its chain."""

import json
import math

import pytest
import torch
from torch import nn

from nets.class_carriers import pooled_neurons
from owner_kit import ChainmarkError, embed
from owner_kit.classifier.scores import Cost
from owner_kit.classifier.spread import STRENGTHS, SpreadMark
from owner_kit.classifier.spread_fitting import fit_spread
from owner_kit.data import open_data
from owner_kit.data.feed import Feed
from owner_kit.output import read_claim
from protocol.maths.signs import MAX_CARRIERS
from tests.support import owner
from tests.support.authority import cli, service_for_owners
from tests.support.classifiers import smooth_images

pytestmark = pytest.mark.xdist_group("embed-spread")


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("both")
    with service_for_owners(folder / "authority") as url:
        return embed(owner.trained(), owner.dataset(), folder / "out", authority=url, max_drop=2)


def test_an_authority_brings_both_marks_and_each_is_verified(marked):
    home, report = marked.out.with_name("authority"), marked.out.with_name("report.json")
    suspect = ["--model", marked.out / "model.onnx", "--claim", marked.claim]
    done = cli("verify", "--home", home, *suspect, "--out", report, "--json")
    verdicts = {finding["scheme"]: finding["verdict"] for finding in json.loads(done.stdout)["findings"]}
    assert verdicts == {"chain": "verified", "spread": "verified"}
    evidence = ["--evidence", report.with_suffix(".evidence")]
    assert cli("audit", report, "--trust", home / "trust.json", *evidence).exit_code == 0


def test_the_strength_follows_the_budget(marked):
    generator = torch.Generator().manual_seed(0)
    logits = 4 * torch.randn(2000, 10, generator=generator)
    logits -= logits.mean(1, keepdim=True)
    mark, images = SpreadMark(read_claim(marked.claim), logits), owner.dataset(count=2000).tensors[0]
    for points in (0.3, 1):
        mark.spend(points, logits, None)
        assert STRENGTHS[0] < mark.strength < STRENGTHS[-1]
        cost = Cost.between(logits.argmax(1), mark.added_to(logits, images).argmax(1), None)
        assert cost.within(1.7 * points)
        assert not cost.within(0.4 * points)


def test_carriers_ignore_a_mirror():
    torch.manual_seed(0)
    images, projection = torch.rand(4, 3, 16, 16), torch.randn(13, 8)
    assert torch.allclose(
        pooled_neurons(images, projection), pooled_neurons(images.flip(3), projection), atol=1e-4
    )


def test_it_is_refused_from_scratch(tmp_path):
    with pytest.raises(ChainmarkError, match="Train first"):
        embed(owner.network(), owner.dataset(), tmp_path / "out", schemes=["spread"], from_scratch=True)


@pytest.mark.parametrize(("classes", "shape"), [(2, (9, 13, 1)), (100, (40, 40, 3))])
def test_any_number_of_classes_gets_enough_signs(classes, shape):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape), classes))
    feed = Feed(open_data(list(smooth_images(20, shape))).train, shape)
    settings, arrays = fit_spread(model, feed, classes)
    assert 128 < arrays["spread.features"].shape[1] * arrays["spread.codes"].shape[1] <= MAX_CARRIERS
    assert settings.looks[-1].probes == len(arrays["spread.probes"]) > len(feed)
    assert arrays["spread.features"].any()
