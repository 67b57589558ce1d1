"""Two things that the compiled kernels need of LLVM, and that numba has no words for."""

from typing import Any

from numba import types
from numba.extending import intrinsic


def _type_fused(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    return a(a, a, a), lambda context, builder, signature, values: builder.fma(*values)


def _type_widest(typing_context: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # llvmlite's own `add` takes only the attributes that it has heard of.
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')
        return context.get_dummy_value()

    return types.none(), generate


# `a * b + c` with one rounding. It is the same on every processor.
fused: Any = intrinsic(_type_fused)
# Lets the calling function use 512-bit vectors, where there are any. It changes no result.
use_widest_vectors: Any = intrinsic(_type_widest)
