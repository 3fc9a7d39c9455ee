"""Where JAX runs: choosing devices, and spreading rows over them."""

import os
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from pomdpcls._base.errors import InputError

Devices = tuple[Any, ...]  # of jax.Device, which is not a static type
# Tuning matrix products would take most of the time that a GPU's program needs to compile.
QUICK_COMPILING = {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False}
# For a program of many small steps. The older emitters, which newer JAX drops, compile it in half the time.
QUICKER_COMPILING = QUICK_COMPILING | (
    {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
)
ROWS = "rows"  # the one mesh axis: beliefs for a backup, sequences for EM


def choose_devices(name: str | None = None) -> Devices:
    """Return all devices of a kind ("cpu", "gpu"), one of them ("gpu:1"), or all of JAX's default kind."""
    kind, colon, index = (name or os.environ.get("POMDPCLS_DEVICE") or "auto").strip().lower().partition(":")
    if kind not in ("auto", "cpu", "gpu", "cuda", "tpu") or (colon and not index.isdecimal()):
        raise InputError(f"unknown device {name!r}: use auto, cpu, gpu or tpu, or one of them, such as gpu:0")
    try:
        found = tuple(jax.local_devices(backend=None if kind == "auto" else kind))
    except RuntimeError:
        raise InputError(
            f"JAX finds no {kind} here: use the device cpu or, for an NVIDIA GPU, run "
            'pip install ".[cuda]" in the checkout (".[cuda13]" for CUDA 13)'
        ) from None
    if not index:
        return found
    if int(index) >= len(found):
        raise InputError(f"there is no device {name}: the last is {kind}:{len(found) - 1}")
    return (found[int(index)],)


def _mesh(devices: Devices) -> Mesh:
    return Mesh(np.array(devices), (ROWS,))


def replicate(arrays: Any, devices: Devices) -> Any:
    """Copy a tree of arrays to every device."""
    return jax.device_put(arrays, NamedSharding(_mesh(devices), PartitionSpec()))


def split(devices: Devices, axis: int) -> NamedSharding:
    """Return the sharding that gives each device a share of one axis."""
    return NamedSharding(_mesh(devices), PartitionSpec(*[None] * axis, ROWS))


def shard_rows(arrays: Any, devices: Devices) -> Any:
    """Split a tree of arrays along their first axis, whose length the number of devices must divide."""
    return jax.device_put(arrays, split(devices, 0))


def over_rows(function: Callable[[Any, Any], Any], devices: Devices) -> Callable[[Any, Any], Any]:
    """Let each device run `function(common, rows)` on its share of the rows, and join the results' rows."""
    if len(devices) == 1:
        return function
    mesh, whole, rows = _mesh(devices), PartitionSpec(), PartitionSpec(ROWS)
    return jax.shard_map(function, mesh=mesh, in_specs=(whole, rows), out_specs=rows, check_vma=False)


def in_strides(count: Any, step: Callable[[Any, Any], Any], state: Any, stride: int) -> Any:
    """Run `lax.fori_loop` from 0 to `count`, rounded up to a multiple of `stride`.

    A GPU waits for the host at each step of a loop whose length is not known when it is compiled. This one
    waits once a stride.
    """

    def one_stride(number: Any, state: Any) -> Any:
        return lax.fori_loop(0, stride, lambda n, state: step(number * stride + jnp.int32(n), state), state)

    return lax.fori_loop(jnp.int32(0), -(-count // stride), step if stride == 1 else one_stride, state)


def memory_of(device: Any) -> int:
    """Return the bytes that JAX may use on an accelerator, or 0 for a device that does not say."""
    return int((device.memory_stats() or {}).get("bytes_limit", 0))
