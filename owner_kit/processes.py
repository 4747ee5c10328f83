"""Which device this process drives, and how the processes of one `torchrun` stay in step."""

import contextlib
import os
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TypeVar, cast

import torch
import torch.distributed as dist

from protocol.errors import ChainmarkError

Result = TypeVar("Result")

_alone = ContextVar("alone", default=False)


def device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", torch.cuda.current_device())))
    return torch.device("cpu")


def on_gpu() -> bool:
    return device().type != "cpu"


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def count() -> int:
    """Of the processes that share the work in hand."""
    return dist.get_world_size() if dist.is_initialized() and not _alone.get() else 1


@contextlib.contextmanager
def joined() -> Iterator[None]:
    """Join the other processes where `torchrun` started several and nobody has joined them yet."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1 or dist.is_initialized():
        yield
        return
    if on_gpu():
        torch.cuda.set_device(device())
    dist.init_process_group()
    try:
        yield
    finally:
        dist.destroy_process_group()


def on_first(work: Callable[[], Result]) -> Result:
    """Do `work` in the first process only, and give every process its result or its refusal."""
    if count() == 1:
        return work()
    outcome: list[object] = [None]
    if rank() == 0:
        shared = _alone.set(True)
        try:
            outcome[0] = work()
        except ChainmarkError as error:
            outcome[0] = error
        finally:
            _alone.reset(shared)
    dist.broadcast_object_list(outcome)
    if isinstance(outcome[0], ChainmarkError):
        raise outcome[0]
    return cast(Result, outcome[0])
