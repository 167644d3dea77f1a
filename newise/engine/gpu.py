"""CuPy finds the GPU, and supplies its memory and streams. It is imported only on request."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from newise.errors import InputError, require
from newise.options import DEVICES, Device

Array = TypeVar("Array")


@dataclass(frozen=True)
class Stream:
    device: int
    address: int
    owner: Any = field(compare=False)

    def allocate(self, size: int) -> Any:
        """From CuPy's pool, which hands freed memory out again only on the same stream."""
        import cupy

        with _failures(), cupy.cuda.Device(self.device), self.owner:
            return cupy.cuda.alloc(size)

    def spare_memory(self) -> int:
        """Half of what is free, which leaves room for the caller's own arrays."""
        import cupy

        with _failures():
            free, _ = cupy.cuda.Device(self.device).mem_info
        return int(free + cupy.get_default_memory_pool().free_bytes()) // 2


@contextmanager
def _failures() -> Iterator[None]:
    """CuPy raises a RuntimeError for a fault of any earlier work. The core words its own alike."""
    try:
        yield
    except MemoryError as error:
        raise InputError(f"the GPU's memory ran out; lower --max-memory ({error})") from None
    except RuntimeError as error:
        cause = " ".join(str(error).split())
        raise InputError(f"the GPU failed: {cause}; --device cpu does not need it") from None


def is_chosen(device: Device) -> bool:
    """`auto` is the CPU unless NEWISE_DEVICE says otherwise; no GPU has been timed against it."""
    name = (os.environ.get("NEWISE_DEVICE") or "cpu").lower() if device == "auto" else device
    if name not in DEVICES:
        raise InputError(f"NEWISE_DEVICE must be cpu or cuda, not {name!r}")
    return name == "cuda"


def current_stream(built: bool) -> Stream:
    """CuPy's current device and stream, or an error that says what is missing."""
    if not built:
        raise InputError("this build has no CUDA back end; reinstall NeWise with nvcc on the PATH")
    require("cupy", "cuda", "the device 'cuda'")
    try:
        import cupy

        device = cupy.cuda.Device()
    except (ImportError, RuntimeError) as error:
        raise InputError(f"the device 'cuda' needs an NVIDIA GPU and its driver: {error}") from None
    try:
        # CuPy knows where cuBLAS is installed. Once it is loaded, the core finds it by name.
        _ = device.cublas_handle
    except (ImportError, RuntimeError) as error:
        raise InputError(f"the device 'cuda' needs cuBLAS: {error}") from None
    stream = cupy.cuda.get_current_stream()
    return Stream(device.id, stream.ptr, stream)


def is_cupy(values: object) -> bool:
    return type(values).__module__.partition(".")[0] == "cupy"


def widens_exactly(values: Any) -> bool:
    """Whether this is a CuPy array of floats that the device turns into float64 unchanged."""
    if not is_cupy(values) or values.dtype.kind != "f":
        return False
    if values.dtype.itemsize != 4:
        return True
    # CuPy's kernels read a subnormal float32 as zero, even to compare it, so test the bits.
    sizes = values.view("uint32") & 0x7FFF_FFFF
    return bool(((sizes == 0) | (sizes >= 0x80_0000)).all())


def beside(other: object, values: Array) -> Array:
    """The values, on the GPU if `other` is there."""
    if not is_cupy(other):
        return values
    import cupy

    with _failures():
        return cast("Array", cupy.asarray(values))


def on_host(values: Array) -> Array:
    if not is_cupy(values):
        return values
    with _failures():
        return cast("Array", cast("Any", values).get())
