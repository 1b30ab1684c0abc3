"""An accelerator that is simulated on the CPU, with torch's PrivateUse1 backend.

Like CUDA, it refuses an operation on tensors of two devices, and it refuses `.numpy()`. It counts
each synchronisation, where CUDA would make the host wait. `install` changes torch for the whole
process.
"""

from functools import partial
from types import SimpleNamespace

import torch
import torch.utils._device
from torch.utils import backend_registration
from torch.utils._python_dispatch import return_and_correct_aliasing

NAME = "simulated"
aten = torch.ops.aten
counts = SimpleNamespace(waits=0)

# These operations return a value to the host, or the size of their result depends on a value.
_SYNCHRONIZING = {
    aten._local_scalar_dense,
    aten.equal,
    aten.nonzero,
    aten.masked_select,
    aten.bincount,
}
_SYNCHRONIZING |= {aten._unique2, aten.unique_consecutive, aten.unique_dim, aten.repeat_interleave}
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
_FACTORIES = ["empty.memory_format", "empty_strided", "arange", "arange.start", "arange.start_step"]
_FACTORIES += ["eye", "eye.m"]
# The rules of CUDA's autocast, for the operations that our models use.
_AUTOCAST_TO_HALF = [
    "linear",
    "matmul",
    "mm",
    "bmm",
    "addmm",
    "baddbmm",
    "scaled_dot_product_attention",
]
_AUTOCAST_TO_HALF += ["conv1d"]
_AUTOCAST_TO_FP32 = [
    "layer_norm",
    "softmax.int",
    "log_softmax.int",
    "pow.Tensor_Scalar",
    "rsqrt",
    "exp",
]
_AUTOCAST_TO_FP32 += ["cross_entropy_loss", "mse_loss", "cumsum"]
_libraries = []  # torch removes a registration when its library is garbage-collected


class SimulatedTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, host):
        layout = {"strides": host.stride(), "storage_offset": host.storage_offset()}
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, host.shape, dtype=host.dtype, device=f"{NAME}:0", **layout
        )
        tensor.host = host
        return tensor

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        return _dispatch(function, *args, **kwargs or {})

    def tolist(self):
        return self.cpu().tolist()

    def __repr__(self):
        return f"{NAME} {self.host!r}"

    # Saving a tensor reads its storage directly.
    def untyped_storage(self):
        return self.host.untyped_storage()

    def data_ptr(self):
        return self.host.data_ptr()

    def __reduce_ex__(self, protocol):
        return self.detach().cpu().__reduce_ex__(protocol)

    def __deepcopy__(self, memo):
        return self.detach().clone()


def _map_tensors(transform, value):
    """Apply a function to each tensor in a nested value. Torch's pytree is too slow for this."""
    if isinstance(value, torch.Tensor):
        return transform(value)
    if type(value) in (list, tuple):
        return type(value)(_map_tensors(transform, item) for item in value)
    return value


def _dispatch(function, *args, **kwargs):
    wrappers = {}  # by the id of the host tensor that each one wraps
    cpu_tensors = []

    def unwrap(tensor):
        if isinstance(tensor, SimulatedTensor):
            wrappers[id(tensor.host)] = tensor
            return tensor.host
        if tensor.dim():  # CUDA accepts a CPU tensor if it is a scalar
            cpu_tensors.append(tensor)
        return tensor

    def wrap(tensor):
        return wrappers[id(tensor)] if id(tensor) in wrappers else SimulatedTensor(tensor)

    host_args = _map_tensors(unwrap, args)
    host_kwargs = {name: _map_tensors(unwrap, value) for name, value in kwargs.items()}
    operation = function.overloadpacket
    target_device = kwargs.get("device")
    result_on_device = not target_device or target_device.type == NAME
    if operation is aten.copy_:
        result_on_device = isinstance(args[0], SimulatedTensor)
        non_blocking = any(args[2:])
        counts.waits += not result_on_device or (bool(cpu_tensors) and not non_blocking)
    elif operation in _INDEXING and isinstance(args[0], SimulatedTensor):
        indices = [index for index in args[1] if index is not None]
        index_ids = set(map(id, indices))  # CUDA accepts indices that are on the CPU
        _refuse_cpu_tensors(
            function, [tensor for tensor in cpu_tensors if id(tensor) not in index_ids]
        )
        counts.waits += sum(index.is_cpu or index.dtype == torch.bool for index in indices)
    else:
        _refuse_cpu_tensors(function, cpu_tensors)
        counts.waits += operation in _SYNCHRONIZING or (
            operation is aten._to_copy and not result_on_device
        )

    result = function(*host_args, **host_kwargs | ({"device": "cpu"} if target_device else {}))
    if not result_on_device:
        return result
    if torch.Tag.inplace_view in function.tags:  # the wrapper's shape must change too
        return return_and_correct_aliasing(function, args, kwargs, SimulatedTensor(result))
    return _map_tensors(wrap, result)


def _refuse_cpu_tensors(function, cpu_tensors):
    if cpu_tensors:
        raise RuntimeError(f"Expected all tensors to be on the same device, in {function}")


def _aten_overload(name):
    packet, _, overload = name.partition(".")
    return getattr(getattr(aten, packet), overload or "default")


def _with_visible_copy(constructor):
    """`torch.tensor` copies to its device in C++, which `__torch_dispatch__` does not see."""

    def construct_on_device(data, *arguments, device=None, **options):
        if device is None or torch.device(device).type != NAME:
            return constructor(data, *arguments, device=device, **options)
        return constructor(data, *arguments, **options).to(device)

    return construct_on_device


def _autocast(name, get_dtype, *args, **kwargs):
    def cast(tensor):
        return tensor.to(get_dtype()) if tensor.is_floating_point() else tensor

    with torch.autocast(NAME, enabled=False, dtype=torch.get_autocast_dtype(NAME)):
        return _aten_overload(name)(*_map_tensors(cast, args), **kwargs)


class _DeviceModule(backend_registration._DummyBackendModule):
    """The equivalent of `torch.cuda` for the simulated device."""

    def get_amp_supported_dtype(self):
        return [torch.bfloat16, torch.float16]

    def is_bf16_supported(self, including_emulation=True):
        return True

    def get_device_properties(self, device):
        return SimpleNamespace(name="Simulated accelerator", total_memory=2**33)

    def get_rng_state(self, device=None):
        return torch.get_rng_state()

    def set_rng_state(self, state, device=None):
        torch.set_rng_state(state)

    def synchronize(self, device=None):
        pass

    def device(self, index):
        return torch.no_grad() if not torch.is_grad_enabled() else torch.enable_grad()


def install():
    backend_registration._setup_privateuseone_for_python_backend(NAME, _DeviceModule())
    fallback_library = torch.library.Library("_", "IMPL")
    aten_library = torch.library.Library("aten", "IMPL")
    fallback_library.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    get_half_dtype = partial(torch.get_autocast_dtype, NAME)
    for names, get_dtype in (
        (_AUTOCAST_TO_HALF, get_half_dtype),
        (_AUTOCAST_TO_FP32, lambda: torch.float32),
    ):
        for name in names:
            aten_library.impl(name, partial(_autocast, name, get_dtype), "AutocastPrivateUse1")
    for name in _FACTORIES:
        aten_library.impl(name, partial(_dispatch, _aten_overload(name)), "PrivateUse1")
    _libraries.extend([fallback_library, aten_library])

    # `with device:` needs the original constructors, so fill this cache before replacing them.
    torch.utils._device._device_constructors()
    torch.tensor = _with_visible_copy(torch.tensor)
    torch.as_tensor = _with_visible_copy(torch.as_tensor)
    SimulatedTensor.new_tensor = lambda self, data: torch.tensor(data).to(self)
    torch.inference_mode = torch.no_grad  # a tensor subclass cannot make views in inference mode
    torch.autograd.set_multithreading_enabled(False)
    torch.__future__.set_swap_module_params_on_conversion(True)  # so that tied weights stay tied
    return torch.device(NAME)
