import io

import numpy as np
import pytest
from PIL import Image

from protocol.errors import ChainmarkError
from protocol.pixels import decode, encode
from tests.support.classifiers import smooth_images
from tests.support.shared import shared

PICTURE = smooth_images(1)[0]


def saved(image, file_format, **options):
    buffer = io.BytesIO()
    image.save(buffer, file_format, **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("file_format", "mode", "error"),
    [
        ("PNG", "RGBA", 0),
        ("BMP", "RGB", 0),
        ("TIFF", "CMYK", 0),
        ("JPEG", "CMYK", 3),
        ("WEBP", "RGB", 6),
    ],
)
def test_each_format_and_mode_gives_the_picture(file_format, mode, error):
    options = {"quality": 95} if error else {}
    pixels = decode(saved(Image.fromarray(PICTURE).convert(mode), file_format, **options), "x")
    assert np.abs(pixels.astype(int) - PICTURE).mean() <= error


@pytest.mark.parametrize("file_format", ["PNG", "TIFF"])
def test_sixteen_bits_are_scaled(file_format):
    deep = Image.fromarray(np.array([[0, 257 * 100, 65535]], np.uint16))
    assert decode(saved(deep, file_format), "x").ravel().tolist() == [0, 100, 255]


def test_a_palette_gives_colours_and_not_indices():
    two_colours = np.array([[[200, 10, 30], [0, 90, 255]]], np.uint8)
    assert np.array_equal(decode(saved(Image.fromarray(two_colours).quantize(), "PNG"), "x"), two_colours)


def test_transparency_shows_white():
    assert decode(saved(Image.new("RGBA", (1, 1), (9, 9, 9, 0)), "PNG"), "x").ravel().tolist() == [255] * 3


def test_a_damaged_or_oversized_image_is_named():
    with pytest.raises(ChainmarkError, match=r"cat\.png is damaged"):
        decode(encode(PICTURE)[:200], "cat.png")
    with pytest.raises(ChainmarkError, match=r"cat\.png has more than"):
        decode(encode(PICTURE), "cat.png", max_pixels=1000)


def test_every_exif_orientation_comes_out_upright():
    upright, *others = (
        decode(path.read_bytes(), path.name) for path in sorted(shared("data/exif").glob("*.jpg"))
    )
    assert len(others) == 7
    assert all(np.abs(other.astype(int) - upright).mean() < 8 for other in others)


def test_every_valid_png_decodes_and_interlacing_changes_nothing():
    images = {
        path.stem: decode(path.read_bytes(), path.name, 3) for path in shared("data/pngsuite").glob("*.png")
    }
    interlaced = [name for name in images if name.startswith("basi")]
    assert interlaced
    assert all(np.array_equal(images[name], images[name.replace("basi", "basn")]) for name in interlaced)
    assert len(np.unique(images["basn0g16"])) > 200
