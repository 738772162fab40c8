"""The annotations of tensors."""

from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from numpy.typing import NDArray

    In: TypeAlias = NDArray[Any]
    InOut: TypeAlias = NDArray[Any]
    Out: TypeAlias = NDArray[Any]
else:

    class In:
        """`Annotated[In, "shape text"]` is a tensor that the kernel reads."""

    class InOut:
        """`Annotated[InOut, "shape text"]` is a tensor of the caller's that the kernel changes."""

    class Out:
        """`Annotated[Out, "shape text"]` is a tensor that the kernel fills and the op returns."""
