import numpy as np
import pytest
import torch
from scipy import ndimage

from nets.image_to_image.augmentation import Augmentation
from nets.image_to_image.discriminator import PatchDiscriminator
from nets.image_to_image.extraction import EXNet, spelled_words
from nets.image_to_image.hiding import HNet, Ripples, combine
from nets.image_to_image.marker import PEAK, Marker, StructureLayer
from nets.image_to_image.structures import Canny, Sobel
from nets.image_to_image.surrogates import BODIES, Surrogate
from owner_kit.data.feed import to_float
from owner_kit.image_to_image.stages import set_strength
from protocol.maths import carriers
from protocol.maths.colour_code import ColourCode
from protocol.schemes.spread import Spread
from tests.support.images import marker_of, pictures, spread_claim


def photos(count=2, side=48):
    return to_float(torch.from_numpy(pictures(count, side)))


@pytest.mark.parametrize("architecture", BODIES)
def test_surrogates_take_any_size(architecture):
    assert Surrogate(architecture, 3, 1, width=4)(torch.rand(1, 3, 21, 34)).shape == (1, 1, 21, 34)


def test_a_crop_alone_is_exact_and_every_operation_moves_channels_together():
    torch.manual_seed(0)
    ramp = torch.arange(400.0).view(1, 1, 20, 20).expand(16, 1, 20, 20)
    crops = Augmentation(7, ["crop"])(ramp)
    assert torch.allclose(crops - crops[..., :1, :1], ramp[..., :7, :7], atol=1e-2)
    assert torch.allclose(crops, crops.round(), atol=1e-2)
    assert len(crops[:, 0, 0, 0].round().unique()) > 8
    stacked = torch.cat([ramp, 2 * ramp], 1).requires_grad_()
    moved = Augmentation(8)(stacked)
    assert torch.allclose(2 * moved[:, 0], moved[:, 1])
    assert torch.autograd.grad(moved.sum(), stacked)[0].abs().sum() > 0


@pytest.mark.parametrize("operation", ["flip", "rotate", "resize"])
def test_each_operation_changes_some_pictures(operation):
    torch.manual_seed(0)
    images = photos(8)
    assert torch.allclose(Augmentation(48, [])(images), images, atol=1e-4)
    assert (Augmentation(48, [operation])(images) - images).abs().mean() > 0.02


def test_sobel_agrees_with_scipy_and_is_fitted_to_its_share():
    images, sobel = photos(), Sobel()
    grey = images[0].mean(0).numpy()
    expected = np.hypot(*(ndimage.sobel(grey, axis, mode="nearest") for axis in (0, 1))) / 8
    assert np.allclose(sobel.strength(images)[0, 0], expected, atol=1e-6)
    sobel.fit(images)
    assert sobel(images).mean() == pytest.approx(Sobel.share, abs=0.01)


def test_canny_draws_a_thin_outline():
    distance = torch.hypot(*torch.meshgrid(torch.arange(48.0) - 24, torch.arange(48.0) - 24, indexing="ij"))
    edges = Canny()((distance < 14).float()[None, None])[0, 0] > 0
    assert edges[(distance - 14).abs() < 0.5].all()
    assert not edges[(distance - 14).abs() > 3].any()


def extractor():
    torch.manual_seed(0)
    planes = torch.from_numpy(carriers.opponent_basis(3)[1:]).float()
    return EXNet(HNet(1, 11, 4, 1), planes, 0.01, ColourCode(), 4, 1)


def test_folding_a_codeword_into_hnet_changes_nothing_and_leaves_brightness_alone():
    images, exnet = photos(), extractor()
    mask, weights = Sobel()(images), exnet.weights(torch.tensor(1234))
    expected = combine(exnet.hnet(images, mask), weights.expand(2, -1, -1))
    exnet.hnet.fold(weights)
    assert torch.allclose(exnet.hnet(images, mask), expected, atol=1e-6)
    assert expected.sum(1).abs().max() < 1e-6 < 1e-3 < expected.abs().max()


@pytest.mark.parametrize(("bits", "planes"), [(9, 2), (11, 1), (11, 2), (14, 2)])
def test_spelled_words_differ_in_six_places(bits, planes):
    words = spelled_words(bits, planes).flatten(1)
    # The code is linear, so distances from any one word are those from every other.
    assert (words[1:] != words[0]).sum(1).min() == 6


def test_exnet_paints_the_codeword_on_the_structure_and_nothing_without_a_mark():
    code, words = ColourCode(), 60.0 * torch.eye(2048)[[777, 777]]
    decisions = words, torch.tensor([30.0, -30]), torch.tensor([30.0, -30]).expand(2, 1, 1, 2)
    picture = 255 * extractor().paint(*decisions)
    assert picture[0, :, 0, 0].round().tolist() == code.palette()[777].tolist()
    assert (picture[0, :, 0, 1].round() == 255).all()
    assert (picture[1].round() == 255).all()


def test_the_discriminators_two_losses_train_one_side_each():
    critic, made = PatchDiscriminator(3, 4), photos().requires_grad_()
    own, opponent = critic.losses(photos(), made)
    opponent.backward()
    assert made.grad.abs().sum() > 0
    assert all(parameter.grad is None for parameter in critic.parameters())
    made.grad = None
    own.backward()
    assert made.grad is None
    assert critic[0].weight.grad.abs().sum() > 0


@pytest.mark.parametrize("with_gradients", [False, True])
def test_the_marker_adds_what_the_protocol_defines(with_gradients):
    claim, picture = spread_claim(), pictures(1, seed=5)
    mark = Spread(claim)
    active = carriers.neurons(carriers.sampled_values(picture[0]), mark.projection)
    images = to_float(torch.from_numpy(picture)).requires_grad_(with_gradients)
    added = marker_of(claim).layers["spread"](images).detach()[0, :, 6:-6, 6:-6]
    assert np.allclose(added.flatten(1).T, active @ mark.mixture()[:-1] + mark.mixture()[-1], atol=2e-3)


def test_no_pixel_moves_far_even_in_pictures_unlike_the_owners():
    harsh = (torch.rand(1, 3, 40, 40) > 0.5).float()
    assert (marker_of(spread_claim())(harsh) - harsh).abs().max() <= PEAK * 0.01 + 1e-6


@pytest.mark.parametrize("hider", [lambda: HNet(1, 3, 4, 1), lambda: HNet(3, 3, 4, 2), lambda: Ripples(3)])
def test_tiles_leave_no_seams(hider):
    torch.manual_seed(0)
    structure = StructureLayer(hider(), Canny())
    set_strength(structure, pictures(8), 38)
    layers = {"spread": marker_of(spread_claim()).layers["spread"], "structure": structure}
    image = photos(1, 150)[..., :131]
    with torch.no_grad():
        whole, tiled = (Marker(layers, 3, tile)(image) for tile in (512, 64))
    assert torch.allclose(whole, tiled, atol=1e-4)
    assert (whole - image).abs().mean() > 0.005
