"""Bytes to pixels: the one decoder. An image is uint8, height × width × channels (1 or 3)."""

import io
import warnings

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from protocol.errors import ChainmarkError

Pixels = NDArray[np.uint8]

MAX_PIXELS = 64_000_000
FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF")


def decode(data: bytes, name: str, channels: int | None = None, max_pixels: int = MAX_PIXELS) -> Pixels:
    """The pixels that a person sees: upright, 8 bits deep, transparency over white.

    With `channels` left out, grey files give one channel and all others three.
    """
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(data), formats=FORMATS) as file:
            if file.width * file.height > max_pixels:
                raise Image.DecompressionBombError
            pixels = visible(file)
    except Image.DecompressionBombError:
        raise ChainmarkError(f"{name} has more than the limit of {max_pixels:,} pixels. Shrink it.") from None
    except Exception:  # Pillow's parsers raise a dozen types on damaged files.
        raise ChainmarkError(
            f"{name} is damaged or not a {', '.join(FORMATS)} image. Replace or remove it."
        ) from None
    return pixels if channels is None else conform(pixels, (*pixels.shape[:2], channels))


def encode(pixels: Pixels, file_format: str = "PNG", **options: int | bool) -> bytes:
    buffer = io.BytesIO()
    to_image(pixels).save(buffer, file_format, **options)
    return buffer.getvalue()


def resize(pixels: Pixels, height: int, width: int) -> Pixels:
    if pixels.shape[:2] == (height, width):
        return pixels
    return from_image(to_image(pixels).resize((width, height), Image.Resampling.BICUBIC))


def conform(pixels: Pixels, shape: tuple[int, ...]) -> Pixels:
    """The same picture at another size and number of channels."""
    if pixels.shape[2] != shape[2]:
        pixels = from_image(to_image(pixels).convert("L" if shape[2] == 1 else "RGB"))
    return resize(pixels, shape[0], shape[1])


def to_image(pixels: Pixels) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def from_image(image: Image.Image) -> Pixels:
    return np.array(image, np.uint8).reshape(image.height, image.width, -1)


def visible(image: Image.Image) -> Pixels:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I") or image.mode == "F":
        image = _eight_bit(image)
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return from_image(image.convert(mode))


def _eight_bit(image: Image.Image) -> Image.Image:
    """Pillow clips deep grey to 255 where a viewer scales it."""
    values = np.asarray(image)
    grey = np.rint(np.clip(values / (1.0 if image.mode == "F" else 65535.0), 0, 1) * 255).astype(np.uint8)
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)
