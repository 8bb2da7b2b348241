"""Reading `__cuda_array_interface__`, which Numba's and PyCUDA's arrays have in place of DLPack."""

import operator
from typing import Any, NamedTuple

from ._core import Type
from ._dtypes import Opaque, element_of, of_typestr

_LEGACY_STREAM = 1


class Description(NamedTuple):
    address: int
    is_read_only: bool
    element: Type | Opaque
    shape: list[int]
    strides: list[int]  #: In bytes.
    stream: int | None  #: Where the producer may still have work on the array.


def producer_stream(interface: dict[str, Any]) -> int | None:
    stream = interface.get("stream")
    if stream is None:
        return None
    if not 0 < operator.index(stream) < 2**64:
        raise ValueError(
            f"its __cuda_array_interface__ has the stream {stream}, which is no handle"
        )
    return 0 if stream == _LEGACY_STREAM else int(stream)


def describe(array: Any) -> Description:
    interface = array.__cuda_array_interface__
    if missing := [key for key in ("data", "shape", "typestr") if key not in interface]:
        raise BufferError(f"its __cuda_array_interface__ has no {missing[0]!r}")
    if interface.get("mask") is not None:
        raise BufferError("it has a mask, which would be lost")
    # Records, and dtypes from outside NumPy, have only their size in the typestr.
    is_number = interface["typestr"][1:2] not in ("V", "S", "U", "M", "m")
    has_dtype = not is_number and hasattr(array, "dtype")
    element = element_of(array) if has_dtype else of_typestr(interface["typestr"])

    shape = [operator.index(length) for length in interface["shape"]]
    if interface.get("strides") is not None:
        strides = [operator.index(stride) for stride in interface["strides"]]
    else:
        strides = [(element if isinstance(element, Type) else element.element).extent] * len(shape)
        for d in reversed(range(len(shape) - 1)):
            strides[d] = strides[d + 1] * shape[d + 1]
    address, is_read_only = interface["data"]
    address = operator.index(address or 0)
    if (
        len(strides) != len(shape)
        or not all(0 <= number < 2**63 for number in (address, *shape))
        or not all(abs(stride) < 2**63 for stride in strides)
    ):
        raise ValueError(
            f"its __cuda_array_interface__ describes no array: address {address}, "
            f"shape {tuple(shape)}, strides {tuple(strides)}"
        )
    stream = producer_stream(interface)
    return Description(address, bool(is_read_only), element, shape, strides, stream)
