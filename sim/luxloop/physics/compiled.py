"""What the compiled kernels share: LLVM instructions that numba lacks, and help with its cache."""

import inspect
import sys
import zlib
from pathlib import Path
from typing import Any

from numba import njit, types
from numba.core import event
from numba.extending import intrinsic


class _CompileNotice(event.Listener):
    """Explains the wait, the first time that a kernel is not in numba's cache."""

    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].py_func.__module__.startswith("luxloop."):
            self.given = True
            print("Compiling the simulation. Later runs will start at once.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        """There is nothing more to say."""


event.register("numba:compile", _CompileNotice())


def cached_closure(kernel: Any, *uses: Any) -> Any:
    """``kernel``, compiled and cached under a name that changes with the files of ``uses``.

    By itself, numba notices a change to the kernel's own file alone.
    """
    sources = b"".join(Path(inspect.getfile(each)).read_bytes() for each in uses)
    kernel.__qualname__ = f"{kernel.__name__}_{zlib.crc32(sources):08x}"
    return njit(cache=True, nogil=True)(kernel)


def _type_fused(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    return a(a, a, a), lambda context, builder, signature, values: builder.fma(*values)


def _type_narrow(typing_context: Any, a: Any, b: Any, c: Any, shift: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b, c, shift = values
        return builder.ashr(builder.add(builder.mul(a, b), c), shift)

    return types.int32(*[types.int32] * 4), generate


def _type_widest(typing_context: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # llvmlite's own `add` takes only the attributes that it has heard of.
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')
        return context.get_dummy_value()

    return types.none(), generate


# `a * b + c` with one rounding. It is the same on every processor.
fused: Any = intrinsic(_type_fused)
# `(a * b + c) >> shift` in 32 bits. numba would widen it to 64, which vectorises badly.
shifted: Any = intrinsic(_type_narrow)
# Lets the calling function use 512-bit vectors, where there are any. It changes no result.
use_widest_vectors: Any = intrinsic(_type_widest)
