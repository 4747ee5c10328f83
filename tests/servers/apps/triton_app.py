"""Triton: normalised FP32 NCHW, eight images a batch at most."""

import os
from functools import partial

import deployed
import numpy as np
from pytriton.decorators import batch
from pytriton.model_config import ModelConfig, Tensor
from pytriton.triton import Triton, TritonConfig

config = TritonConfig(
    http_address="127.0.0.1",
    http_port=deployed.PORT,
    grpc_address="127.0.0.1",
    grpc_port=int(os.environ["SPARE_PORT"]),
    allow_metrics=False,
    allow_sagemaker=False,
    allow_vertex_ai=False,
)


def bind(triton, name, function, takes, gives):
    @batch
    def infer(**inputs):
        return {gives.name: function(inputs[takes.name])}

    triton.bind(name, infer, [takes], [gives], config=ModelConfig(max_batch_size=8))


with Triton(config=config) as triton:
    for name in deployed.NAMES:
        normalised, logits = (
            Tensor((3, 32, 32), np.float32, "INPUT__0"),
            Tensor((10,), np.float32, "OUTPUT__0"),
        )
        bind(triton, name, partial(deployed.scores_of_normalised, name), normalised, logits)
    small, large = (Tensor((-1, -1, 3), np.uint8, name) for name in ("small", "large"))
    bind(triton, "enlarge", deployed.enlarged, small, large)
    triton.serve()
