"""The models that every app serves. Runs in the server's own environment, without Chainmark."""

import io
import os

import numpy as np
import onnxruntime
from PIL import Image

PORT = int(os.environ["PORT"])
NAMES = ("marked", "independent")
CLASSES = ("Airplane", "Automobile", "Bird", "Cat", "Deer", "Dog", "Frog", "Horse", "Ship", "Truck")
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])

_SESSIONS = {name: onnxruntime.InferenceSession(f"{os.environ['MODELS']}/{name}.onnx") for name in NAMES}


def scores(name, pixels):
    """From NHWC grey levels. Anything out of range saturates, as it would in a real network."""
    return _SESSIONS[name].run(None, {"image": np.rint(np.clip(pixels, 0, 255)).astype(np.uint8)})[0]


def scores_of_normalised(name, nchw):
    return scores(name, (nchw.transpose(0, 2, 3, 1) * STD + MEAN) * 255)


def probabilities_of_upload(name, image):
    """Through an upload pipeline that resizes and recompresses."""
    stored = io.BytesIO()
    image.convert("RGB").resize((48, 48)).save(stored, "JPEG", quality=85)
    logits = scores(name, np.asarray(Image.open(stored).resize((32, 32)))[None])[0]
    weights = np.exp(logits - logits.max())
    return dict(zip(CLASSES, (weights / weights.sum()).tolist(), strict=True))


def enlarged(pixels):
    """The image-to-image model: each pixel of NHWC or HWC becomes four."""
    return pixels.repeat(2, -3).repeat(2, -2)
