"""Views inside larger arrays, each beside a NumPy model of the whole array."""

import numpy as np
import torch

from .frameworks import model_dtype

DTYPES = (
    *("bool", "uint8", "int16", "int32", "int64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
)
PARENT_SHAPE = (4, 6, 2, 8)


def through_numpy(function, x, *arguments):
    if isinstance(x, np.ndarray):
        return function(x, *arguments)
    return x.viewed(function(x.layout, *arguments))


def permute(x, *axes):
    return x.permute(axes) if torch.is_tensor(x) else through_numpy(np.transpose, x, axes)


def expand(x, *shape):
    return x.expand(shape) if torch.is_tensor(x) else through_numpy(np.broadcast_to, x, shape)


KINDS = {
    "dense": lambda x: x,
    "offset": lambda x: x[1:3],
    "step": lambda x: x[::2, 1::3, :, ::2],
    "column": lambda x: x[:, 1, 0, 3],
    "transpose": lambda x: permute(x[1, :, 0], 1, 0),
    "permute": lambda x: permute(x, 2, 0, 3, 1),
    "channels_last": lambda x: permute(x, 0, 3, 1, 2),
    "reversed": lambda x: x[::-1, :, 1, ::-2],
    "zero_d": lambda x: x[2, 3, 1, 5, ...],
    "empty": lambda x: x[:, 2:2],
    "length_one_axes": lambda x: x[1:2, ::2, None, 1:, 4:5],
    "expand": lambda x: expand(x[:, :1, 0, ::2], 2, 4, 3, 4),
}
WRITABLE_KINDS = [kind for kind in KINDS if kind != "expand"]


def values(shape, dtype, seed):
    """Sums of two of them are exact in every dtype."""
    random = np.random.default_rng(seed)
    numbers = random.integers(0, 2 if dtype == "bool" else 120, shape)
    if dtype.startswith("complex"):
        numbers = numbers + 1j * random.integers(0, 120, shape)
    return np.array(numbers, model_dtype(dtype))


def combining_op(dtype):
    """NumPy's + does the same."""
    return "lor" if dtype == "bool" else "sum"


class Sample:
    """`view` is for dtpack, and the test does to `model` what that should do to it."""

    def __init__(self, framework, dtype, parent_shape, select, seed):
        self.framework = framework
        self.parent_model = values(parent_shape, dtype, seed)
        self.parent = framework.put(self.parent_model, dtype)
        self.view = select(self.parent)
        self.model = select(self.parent_model)
        self.shape = self.model.shape

    def check(self):
        np.testing.assert_array_equal(self.framework.get(self.parent), self.parent_model)


def of_kind(framework, kind, dtype="float32", seed=1):
    return Sample(framework, dtype, PARENT_SHAPE, KINDS[kind], seed)


def scattered(framework, shape, dtype="float32", seed=2):
    """Has `shape`, and strides that no kind has: column-major, with gaps in every dimension."""
    every_other = (*[slice(1, None, 2)] * len(shape), ...)
    backwards = range(len(shape))[::-1]
    parent_shape = [2 * length + 1 for length in reversed(shape)]
    return Sample(
        framework, dtype, parent_shape, lambda x: permute(x[every_other], *backwards), seed
    )


def dense(framework, shape, dtype="float32", seed=3):
    return Sample(framework, dtype, shape, lambda x: x, seed)
