"""A stand-in for a GPU: a PyTorch device whose tensors are computed on the CPU, under CUDA's rules.

It refuses to mix its tensors with the host's or with NumPy, and it notes every operation that CUDA would launch and
every one at which the host would wait for the device. It says nothing about time. Importing it changes PyTorch for the
whole process.
"""

import traceback
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("standin")
DEVICE = torch.device("standin:0")
# Operations that read a value, whose result's shape depends on values, or that check a solver's status.
WAITING = {"_local_scalar_dense", "equal", "allclose", "nonzero", "masked_select", "bincount", "isin", "_unique2"}
WAITING |= {"unique_dim", "_linalg_check_errors", "_linalg_eigh", "_linalg_svd", "cholesky_solve"}
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}


@dataclass
class Tally:
    launches: int = 0
    waits: list[list[str]] = field(default_factory=list)  # for each, torchbo's functions on the stack, innermost last

    def wait(self):
        frames = (frame for frame, _ in traceback.walk_stack(None) if "torchbo" in frame.f_globals.get("__name__", ""))
        self.waits.append([f"{frame.f_code.co_qualname}:{frame.f_lineno}" for frame in frames][::-1])


tally = Tally()


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host):
        with torch.inference_mode(host.is_inference()):
            wrapper = torch.Tensor._make_wrapper_subclass(
                cls, host.shape, host.stride(), host.storage_offset(), dtype=host.dtype, device=DEVICE
            )
        wrapper.host = host
        return wrapper

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        return _run(function, args, kwargs or {})

    def tolist(self):
        return self.cpu().tolist()

    def __repr__(self):
        return f"Remote({self.host})"


def _is_ours(device):
    return device is not None and torch.device(device).type == DEVICE.type


def _run(function, args, kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    remote, target = [tensor for tensor in tensors if isinstance(tensor, Remote)], kwargs.get("device")
    if not remote and not any(_is_ours(leaf) for leaf in (*args, target) if isinstance(leaf, torch.device)):
        return function(*args, **kwargs)
    name = function.overloadpacket.__name__
    if name not in WAITING and function.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd):
        with _Operations():
            return function.decompose(*args, **kwargs)
    stays = target is None or _is_ours(target)
    from_host = any(not isinstance(tensor, Remote) and (tensor.ndim or not remote) for tensor in tensors)
    if from_host and remote and name not in {*INDEXING, "copy_"}:
        raise RuntimeError(f"{function} mixes tensors of the device with tensors of the host")
    masked = name in INDEXING and any(index is not None and index.dtype == torch.bool for index in args[1])
    if name in WAITING or masked or not stays or (from_host and not kwargs.get("non_blocking")):
        tally.wait()
    tally.launches += not function.is_view and "empty" not in name
    owners = {id(tensor.host): tensor for tensor in remote if function._schema.is_mutable}
    args, kwargs = tree_map(lambda leaf: leaf.host if isinstance(leaf, Remote) else leaf, (args, kwargs))
    result = function(*args, **kwargs | ({"device": torch.device("cpu")} if target else {}))

    def wrap(leaf):
        if not stays or not isinstance(leaf, torch.Tensor):
            return leaf
        return owners[id(leaf)] if id(leaf) in owners else Remote(leaf)

    return tree_map(wrap, result)


class _Operations(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        return _run(function, args, kwargs or {})


class _Constructors(TorchFunctionMode):
    """Tensors made from Python's or NumPy's values never reach the dispatcher as such."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function in (torch.tensor, torch.as_tensor) and _is_ours(kwargs.get("device")):
            if isinstance(args[0], Remote):
                return args[0].to(kwargs.get("dtype"))
            return function(*args, **kwargs | {"device": "cpu"}).to(DEVICE)
        if function is torch.Tensor.new_tensor and isinstance(args[0], Remote):
            return torch.tensor(args[1], dtype=args[0].dtype, device="cpu").to(DEVICE)
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__) and isinstance(args[0], Remote):
            index = tuple(map(_as_index, args[1] if isinstance(args[1], tuple) else [args[1]]))
            values = [torch.tensor(v, dtype=args[0].dtype) if np.isscalar(v) else v for v in args[2:]]
            return function(args[0], index, *values)
        return function(*args, **kwargs)


def _as_index(index):
    return torch.tensor(index, dtype=torch.int64).to(DEVICE) if isinstance(index, list) else index


@contextmanager
def running():
    """Inside, DEVICE can be used. Gives the tally of what is done on it."""
    tally.launches, tally.waits = 0, []
    with _Constructors(), _Operations():
        yield tally
