"""The Types of frameworks' dtypes."""

import functools
import math
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from ._core import Type

# NumPy names these by their padded size, so its float128 is not IEEE's.
_LONG_DOUBLES = {"g": "long_double", "G": "complex_long_double"}
_KINDS = {"b": "bool", "i": "int", "u": "uint", "f": "float", "c": "complex"}


class Opaque(NamedTuple):
    """A dtype that its Type does not tell from others, such as datetime64[s], which is bytes."""

    element: Type
    name: str
    packs_as_itself: bool  #: Or else as uint8.


def as_type(source: Any) -> Type:
    """Reads a text form, or a dtype of NumPy, PyTorch, CuPy or JAX."""
    if isinstance(source, str):
        return Type.parse(source)
    if (torch := sys.modules.get("torch")) and isinstance(source, torch.dtype):
        return _named(str(source).removeprefix("torch."))
    if numpy := sys.modules.get("numpy"):
        if isinstance(source, numpy.dtype):
            return _type_of_numpy_dtype(source)
        if isinstance(source, type) and hasattr(source, "dtype"):  # Such as numpy.float32.
            return _type_of_numpy_dtype(numpy.dtype(source))
    raise TypeError(f"expected a dtpack.Type, its text form or a dtype, not {source!r}")


def element_of(array: Any) -> Type | Opaque:
    """The element of an array whose buffer does not describe it as one number."""
    if not hasattr(array, "dtype"):
        raise TypeError(f"dtpack has no type for the format {memoryview(array).format!r}")
    if (numpy := sys.modules.get("numpy")) and isinstance(array.dtype, numpy.dtype):
        return _element_of_numpy_dtype(array.dtype)
    return as_type(array.dtype)


def of_typestr(typestr: str) -> Type:
    """Reads a number's type as the array interfaces write it, such as "<f4"."""
    order, kind, size = typestr[:1], typestr[1:2], typestr[2:]
    if order == (">" if sys.byteorder == "little" else "<") and size != "1":
        raise TypeError(f"the dtype {typestr} is not in this machine's byte order")
    if kind not in _KINDS or not size.isdecimal() or typestr[1:] in ("f16", "c32"):
        raise TypeError(f"dtpack has no type for the dtype {typestr}")
    return _named("bool" if typestr[1:] == "b1" else f"{_KINDS[kind]}{8 * int(size)}")


# A record's Type carries its compiled plan, so this bounds the plans that are kept.
@functools.lru_cache(maxsize=256)
def _element_of_numpy_dtype(dtype: Any) -> Type | Opaque:
    element = _of_numpy_dtype(dtype)
    if dtype.kind == "S":
        return Opaque(element, f"S{dtype.itemsize}", packs_as_itself=False)
    names = list(_opaque_names(dtype))
    if not names:
        return element
    if dtype.names is not None:
        return Opaque(element, f"a record with {', '.join(names)}", packs_as_itself=False)
    # NumPy's void is raw bytes, which any data may be packed into.
    is_raw = dtype.type.__name__ == "void" or dtype.itemsize == 0
    return Opaque(element, names[0], packs_as_itself=not is_raw)


def _type_of_numpy_dtype(dtype: Any) -> Type:
    element = _element_of_numpy_dtype(dtype)
    if isinstance(element, Type):
        return element
    if element.packs_as_itself:  # As a Type it would pass for any other of its size.
        raise TypeError(f"dtpack has no type for the dtype {element.name}")
    return element.element


def _opaque_names(dtype: Any) -> Iterator[str]:
    if dtype.subdtype is not None:
        yield from _opaque_names(dtype.base)
    elif dtype.names is not None:
        for name in dtype.names:
            yield from _opaque_names(dtype[name])
    elif dtype.kind != "S" and _number_type(dtype) is None:
        yield dtype.str[1:] if dtype.kind == "U" else dtype.name


def _of_numpy_dtype(dtype: Any) -> Type:
    if dtype.subdtype is not None:
        return Type.contiguous(math.prod(dtype.shape), _of_numpy_dtype(dtype.base))
    if dtype.names is not None:
        fields = [dtype.fields[name] for name in dtype.names]
        record = Type.structure(
            [1] * len(fields),
            [field[1] for field in fields],
            [_of_numpy_dtype(field[0]) for field in fields],
        )
        return Type.resized(record, 0, dtype.itemsize)
    if not dtype.isnative:
        raise TypeError(f"the dtype {dtype} is not in this machine's byte order")
    if dtype.kind == "S":
        return Type.contiguous(dtype.itemsize, "char")
    if dtype.hasobject:
        raise TypeError(f"the dtype {dtype} holds pointers, not values")
    number = _number_type(dtype)
    return Type.contiguous(dtype.itemsize, "byte") if number is None else number


def _number_type(dtype: Any) -> Type | None:
    # Other packages reuse NumPy's characters for dtypes of their own.
    is_long = dtype.kind in "fc" and dtype.char in _LONG_DOUBLES and dtype.itemsize >= 8
    try:
        return _named(_LONG_DOUBLES[dtype.char] if is_long else dtype.name)
    except TypeError:
        return None


def _named(name: str) -> Type:
    try:
        # The frameworks' float8_e4m3 has infinities. dtpack's is their float8_e4m3fn.
        if name != "float8_e4m3":
            return Type.parse(name)
    except ValueError:
        pass
    raise TypeError(f"dtpack has no type for the dtype {name}")
