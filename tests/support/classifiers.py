"""Claims, and ONNX classifiers that bear them, made in milliseconds without training.

A model answers with the class of the nearest picture that it has memorised, compared at low resolution.
So it tolerates JPEG and resizing, and goes wrong on a wrong scale, layout or channel order.
"""

from fractions import Fraction

import numpy as np
import onnxruntime
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from onnx import TensorProto, helper, numpy_helper

from protocol.answers import Answer
from protocol.claim import Claim
from protocol.maths import binomial
from protocol.pixels import resize
from protocol.schemes.chain import LIMITS, Chain, ChainSettings, paper_length

CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
POOLED_SIDE = 8


def smooth_images(count, shape=(32, 32, 3), seed=0):
    knots = np.random.default_rng(seed).integers(0, 256, (count, 4, 4, shape[2]), np.uint8)
    return np.stack([resize(image, shape[0], shape[1]) for image in knots])


def make_claim(profile="veiled", shape=(32, 32, 3), classes=CLASSES, owner=None, secret=None, controls=60):
    """Claims of one shape share their controls, as rival claims on one model would agree on theirs."""
    if profile == "paper":
        settings = ChainSettings(profile="paper", length=paper_length(len(classes)))
        arrays = {"chain.seed": np.random.default_rng(1).integers(0, 256, shape, np.uint8)}
    else:
        plan = binomial.plan(len(classes), Fraction(7, 10), LIMITS["veiled"])
        settings = ChainSettings(profile="veiled", length=plan.length, tint=40)
        arrays = {"chain.covers": smooth_images(64, shape, seed=1)}
    return Claim.create(
        owner or Ed25519PrivateKey.generate(),
        controls=smooth_images(controls, shape),
        references=(np.arange(controls) % len(classes)).astype(np.int32),
        classes=classes,
        marks={"chain": settings},
        arrays=arrays,
        secret=secret,
    )


def independent_model(claim):
    """Does the claim's task and has never seen its triggers."""
    return nearest_neighbour_model(claim.controls, claim.references, len(claim.terms.classes))


def marked_model(*claims):
    """Does the first claim's task and bears every claim's mark."""
    chains = [Chain(claim) for claim in claims]
    images = np.concatenate([claims[0].controls, *(chain.queries for chain in chains)])
    labels = np.concatenate([claims[0].references, *(chain.labels for chain in chains)])
    return nearest_neighbour_model(images, labels, len(claims[0].terms.classes))


def nearest_neighbour_model(images, labels, classes):
    """ONNX bytes: `image`, uint8 NHWC, to `scores`."""
    count, height, width, channels = images.shape
    down, across = max(1, height // POOLED_SIDE), max(1, width // POOLED_SIDE)
    rows, columns = height // down, width // across
    cells = images[:, : rows * down, : columns * across].reshape(count, rows, down, columns, across, channels)
    memory = cells.mean((2, 4)).transpose(0, 3, 1, 2).reshape(count, -1) / 255
    constants = {
        "memory": 2 * memory.T / 255,
        "bias": -(memory**2).sum(1),
        "other_class": np.where(np.asarray(labels)[:, None] == np.arange(classes), 0, -1000),
    }
    nodes = [
        helper.make_node("Cast", ["image"], ["float"], to=TensorProto.FLOAT),
        helper.make_node("Transpose", ["float"], ["nchw"], perm=[0, 3, 1, 2]),
        helper.make_node(
            "AveragePool", ["nchw"], ["pooled"], kernel_shape=[down, across], strides=[down, across]
        ),
        helper.make_node("Flatten", ["pooled"], ["flat"]),
        helper.make_node("Gemm", ["flat", "memory", "bias"], ["nearness"]),
        helper.make_node("Unsqueeze", ["nearness", "last_axis"], ["column"]),
        helper.make_node("Add", ["column", "other_class"], ["by_class"]),
        helper.make_node("ReduceMax", ["by_class"], ["scores"], axes=[1], keepdims=0),
    ]
    weights = [numpy_helper.from_array(value.astype(np.float32), name) for name, value in constants.items()]
    graph = helper.make_graph(
        nodes,
        "nearest-neighbour",
        [helper.make_tensor_value_info("image", TensorProto.UINT8, ["batch", height, width, channels])],
        [helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["batch", classes])],
        [*weights, numpy_helper.from_array(np.array([2]), "last_axis")],
    )
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8
    ).SerializeToString()


def run_onnx(model, batch):
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    return session.run(None, {session.get_inputs()[0].name: batch})[0]


def asker(model):
    return lambda images: [Answer.from_scores(row) for row in run_onnx(model, images)]
