"""A torch model as ONNX: uint8 NHWC in, any batch size, preprocessing inside."""

import contextlib
import copy
import io
import logging
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from owner_kit.data.feed import to_float, to_uint8
from protocol.claim import Shape, Task
from protocol.errors import ChainmarkError, first_line


class _Served(nn.Module):
    def __init__(self, model: nn.Module, task: Task) -> None:
        super().__init__()
        self.model, self.task = model, task

    def forward(self, image: Tensor) -> Tensor:
        output: Tensor = self.model(to_float(image).clone(memory_format=torch.contiguous_format))
        return output if self.task == "classifier" else to_uint8(output)


def export_onnx(model: nn.Module, shape: Shape, task: Task, path: Path) -> None:
    """`model` takes float NCHW in [0, 1]. An image-to-image model keeps any freedom of size that it has."""
    served = _Served(copy.deepcopy(model), task).cpu().eval()
    for parameter in served.parameters():
        parameter.data = parameter.data.clone(memory_format=torch.contiguous_format)
    sizes = {0: torch.export.Dim.DYNAMIC}
    if task == "image-to-image":
        sizes |= {1: torch.export.Dim.AUTO, 2: torch.export.Dim.AUTO}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            program = torch.onnx.export(
                served,
                (torch.zeros(2, *shape, dtype=torch.uint8),),
                input_names=["image"],
                output_names=["scores" if task == "classifier" else "output"],
                dynamic_shapes=(sizes,),
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise ChainmarkError(
            f"The model cannot be exported to ONNX ({first_line(error.__cause__ or error)}). "
            "Make its forward free of branches on data and of a fixed batch size."
        ) from None
    assert program is not None
    # The exporter records source paths and stack traces, which have no place in a file that is shipped.
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()
    program.model.graph.metadata_props.clear()
    program.save(path, external_data=False)
