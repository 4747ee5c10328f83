"""A second torch device whose arithmetic runs on the CPU. Importing this moves owner-kit onto it for good.

It keeps a GPU's rules: tensors of two devices do not mix, NumPy cannot see its memory, and autocast gives
bfloat16. It shows that the GPU path computes the right thing, and nothing about CUDA's kernels or speed.
"""

import functools
from collections import Counter

import torch
from torch.utils import backend_registration

from owner_kit import processes

aten = torch.ops.aten
FACTORIES = (
    "empty.memory_format empty_strided arange arange.start arange.start_step eye linspace rand randn "
    "randperm randint randint.low scalar_tensor"
)
# The parts of CUDA's autocast lists that these networks meet.
IN_BFLOAT16 = "conv2d conv_transpose2d.input linear matmul mm bmm addmm einsum prelu"
IN_FLOAT32 = (
    "softmax.int log_softmax.int sum sum.dim_IntList exp log rsqrt pow.Tensor_Scalar softplus layer_norm "
    "group_norm mse_loss l1_loss binary_cross_entropy_with_logits linalg_vector_norm grid_sampler"
)
# A GPU takes a CPU's indices, but copies them first.
INDEXING = {aten.index.Tensor, aten.index_put.default, aten.index_put_.default, aten._index_put_impl_.default}
# Summed in float32 and then rounded, as on a GPU. Most CPUs crawl through them in bfloat16.
PRODUCTS = {
    getattr(aten, name).default for name in ("mm", "bmm", "addmm", "convolution", "convolution_backward")
}

# Each transfer to or from the host makes it wait for the device.
transfers = Counter()


class OnDevice(torch.Tensor):
    """Its values hang on its storage, so that views and `.data =` carry them along."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def of(cls, host):
        layout = host.shape, host.stride(), host.storage_offset()
        size = host.untyped_storage().nbytes()
        tensor = cls._make_wrapper_subclass(cls, *layout, dtype=host.dtype, device=DEVICE, storage_size=size)
        tensor.untyped_storage().values = host.untyped_storage()
        return tensor

    def on_host(self):
        layout = self.storage_offset(), self.shape, self.stride()
        return torch.empty(0, dtype=self.dtype).set_(self.untyped_storage().values, *layout)

    def tolist(self):
        return self.cpu().tolist()

    def __deepcopy__(self, memo):
        twin = self.detach().clone()
        return torch.nn.Parameter(twin, self.requires_grad) if isinstance(self, torch.nn.Parameter) else twin

    def __reduce_ex__(self, protocol):
        return self.detach().cpu().__reduce_ex__(protocol)

    def __repr__(self):
        return f"OnDevice({self.on_host()})"

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        _check_devices(operator, args, kwargs)
        leaves_device = kwargs.pop("device", DEVICE) == torch.device("cpu")
        if leaves_device or operator is aten._local_scalar_dense.default:
            transfers[operator] += 1
        hosts = _mapped(_on_host, args)
        if operator in PRODUCTS:
            wide = operator(
                *_mapped(torch.Tensor.float, hosts) if hosts[0].itemsize == 2 else hosts, **kwargs
            )
            result = _mapped(lambda tensor: tensor.to(hosts[0].dtype), wide)
        else:
            result = operator(*hosts, **{name: _mapped(_on_host, value) for name, value in kwargs.items()})
        if _is_in_place(operator):
            return kwargs.get("out", args[0])
        return result if leaves_device else _mapped(cls.of, result)


def _on_host(tensor):
    return tensor.on_host() if isinstance(tensor, OnDevice) else tensor


@functools.cache
def _is_in_place(operator):
    returns = operator._schema.returns
    return bool(returns and returns[0].alias_info and returns[0].alias_info.is_write)


def _check_devices(operator, args, kwargs):
    if isinstance(kwargs.get("generator"), torch.Generator):
        raise RuntimeError(f"{operator} on the device was given a CPU's generator")
    if operator in PRODUCTS and len({tensor.dtype for tensor in _tensors(args)}) > 1:
        raise RuntimeError(f"{operator} was given tensors of two types")
    if any(tensor.is_cpu and tensor.ndim for tensor in _tensors([args, *kwargs.values()])):
        only_indices = operator in INDEXING and not any(
            t.is_cpu and t.ndim for t in _tensors([args[0], args[2:]])
        )
        if operator is not aten.copy_.default and not only_indices:
            raise RuntimeError(f"{operator} was given tensors of two devices")
        transfers[operator] += 1


def _mapped(change, value):
    """torch's own tree_map would take most of the time."""
    if isinstance(value, list | tuple):
        return type(value)([_mapped(change, part) for part in value])
    return change(value) if isinstance(value, torch.Tensor) else value


def _tensors(value):
    found = []
    _mapped(found.append, value)
    return found


def _operator(name):
    packet, _, overload = name.partition(".")
    return getattr(getattr(aten, packet), overload or "default")


def _make(operator, *args, **kwargs):
    return OnDevice.of(operator(*args, **kwargs | {"device": "cpu"}))


def _upload(host, tensor, non_blocking=False):
    """torch.tensor(…, device=…) comes this way, past __torch_dispatch__."""
    transfers[aten._copy_from.default] += 1
    tensor.on_host().copy_(host)
    return tensor


def _cast(operator, dtype, *args, **kwargs):
    def cast(tensor):
        return tensor.to(dtype) if tensor.dtype in (torch.float32, torch.bfloat16) else tensor

    with torch.autocast(DEVICE.type, enabled=False):
        return operator(*_mapped(cast, args), **kwargs)


class _Backend(backend_registration._DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.bfloat16, torch.float16]


backend_registration._setup_privateuseone_for_python_backend("standin", _Backend())
DEVICE = torch.device("standin", 0)
_kernels, _everything = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
_everything.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
_kernels.impl("_copy_from", _upload, "PrivateUse1")
for _name in FACTORIES.split():
    _kernels.impl(_name, functools.partial(_make, _operator(_name)), "PrivateUse1")
for _names, _dtype in ((IN_BFLOAT16, torch.bfloat16), (IN_FLOAT32, torch.float32)):
    for _name in _names.split():
        _kernels.impl(_name, functools.partial(_cast, _operator(_name), _dtype), "AutocastPrivateUse1")

torch.autograd.set_multithreading_enabled(False)
processes.device = lambda: DEVICE
torch.cuda.is_bf16_supported = lambda including_emulation: True
torch.cuda.mem_get_info = lambda device: (1 << 32, 1 << 32)
