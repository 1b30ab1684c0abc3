"""An accelerator that is simulated on the CPU, by torch's backend for new devices.

Like CUDA, it refuses an operation on tensors of two devices, and refuses `.numpy()`. It counts
each time that CUDA would make the host wait. Installing it changes torch for the whole process.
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

# The host needs a value from the device, or the size of the result depends on one.
_WAITING = {aten._local_scalar_dense, aten.equal, aten.nonzero, aten.masked_select, aten.bincount}
_WAITING |= {aten._unique2, aten.unique_consecutive, aten.unique_dim, aten.repeat_interleave}
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
_FACTORIES = ["empty.memory_format", "empty_strided", "arange", "arange.start", "arange.start_step"]
_FACTORIES += ["eye", "eye.m"]
# The part of CUDA's autocast that our models meet.
_IN_HALF = ["linear", "matmul", "mm", "bmm", "addmm", "baddbmm", "scaled_dot_product_attention"]
_IN_HALF += ["conv1d"]
_IN_FP32 = ["layer_norm", "softmax.int", "log_softmax.int", "pow.Tensor_Scalar", "rsqrt", "exp"]
_IN_FP32 += ["cross_entropy_loss", "mse_loss", "cumsum"]
_kept = []  # registrations last as long as their libraries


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

    # For saving, which reads the storage itself.
    def untyped_storage(self):
        return self.host.untyped_storage()

    def data_ptr(self):
        return self.host.data_ptr()

    def __reduce_ex__(self, protocol):
        return self.detach().cpu().__reduce_ex__(protocol)

    def __deepcopy__(self, memo):
        return self.detach().clone()


def _map(change, value):
    """Over the tensors of an operation's arguments or results. Torch's pytree is too slow."""
    if isinstance(value, torch.Tensor):
        return change(value)
    return (
        type(value)(_map(change, one) for one in value) if type(value) in (list, tuple) else value
    )


def _dispatch(function, *args, **kwargs):
    wrappers, from_host = {}, []

    def unwrap(tensor):
        if isinstance(tensor, SimulatedTensor):
            wrappers[id(tensor.host)] = tensor
            return tensor.host
        if tensor.dim():  # CUDA takes a scalar from the host
            from_host.append(tensor)
        return tensor

    host_args, host_kwargs = _map(unwrap, args), {k: _map(unwrap, v) for k, v in kwargs.items()}
    operation, target = function.overloadpacket, kwargs.get("device")
    stays = not target or target.type == NAME
    if operation is aten.copy_:
        stays = isinstance(args[0], SimulatedTensor)
        counts.waits += not stays or (bool(from_host) and not any(args[2:]))  # `non_blocking`
    elif operation in _INDEXING and isinstance(args[0], SimulatedTensor):
        indices = [index for index in args[1] if index is not None]
        _refuse(function, [one for one in from_host if not any(one is i for i in indices)])
        counts.waits += sum(index.is_cpu or index.dtype == torch.bool for index in indices)
    else:
        _refuse(function, from_host)
        counts.waits += operation in _WAITING or (operation is aten._to_copy and not stays)

    result = function(*host_args, **host_kwargs | ({"device": "cpu"} if target else {}))
    if not stays:
        return result
    if torch.Tag.inplace_view in function.tags:  # the wrapper's shape must follow
        return return_and_correct_aliasing(function, args, kwargs, SimulatedTensor(result))
    return _map(
        lambda one: wrappers[id(one)] if id(one) in wrappers else SimulatedTensor(one), result
    )


def _refuse(function, from_host):
    if from_host:
        raise RuntimeError(f"Expected all tensors to be on the same device, in {function}")


def _operation(name):
    packet, _, overload = name.partition(".")
    return getattr(getattr(aten, packet), overload or "default")


def _from_data(make):
    """`torch.tensor` copies to its device where no Python code can see it."""

    def make_on_device(data, *arguments, device=None, **options):
        if device is None or torch.device(device).type != NAME:
            return make(data, *arguments, device=device, **options)
        return make(data, *arguments, **options).to(device)

    return make_on_device


def _autocast(name, dtype_of, *args, **kwargs):
    def cast(tensor):
        return tensor.to(dtype_of()) if tensor.is_floating_point() else tensor

    with torch.autocast(NAME, enabled=False, dtype=torch.get_autocast_dtype(NAME)):
        return _operation(name)(*_map(cast, args), **kwargs)


class _Module(backend_registration._DummyBackendModule):
    """What `torch.cuda` is to CUDA."""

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
    backend_registration._setup_privateuseone_for_python_backend(NAME, _Module())
    every, own = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
    every.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    half = partial(torch.get_autocast_dtype, NAME)
    for names, dtype_of in ((_IN_HALF, half), (_IN_FP32, lambda: torch.float32)):
        for name in names:
            own.impl(name, partial(_autocast, name, dtype_of), "AutocastPrivateUse1")
    for name in _FACTORIES:
        own.impl(name, partial(_dispatch, _operation(name)), "PrivateUse1")
    _kept.extend([every, own])

    torch.utils._device._device_constructors()  # cached; `with device:` must know the originals
    torch.tensor, torch.as_tensor = _from_data(torch.tensor), _from_data(torch.as_tensor)
    SimulatedTensor.new_tensor = lambda self, data: torch.tensor(data).to(self)
    torch.inference_mode = torch.no_grad  # a tensor subclass cannot make views under it
    torch.autograd.set_multithreading_enabled(False)
    torch.__future__.set_swap_module_params_on_conversion(True)  # so that tied weights stay tied
    return torch.device(NAME)
