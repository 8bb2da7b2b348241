"""Views that Hypothesis draws, from a fixed seed."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from support.views import DTYPES, Sample, combining_op, permute, scattered

import dtpack


@st.composite
def selections(draw, negative_strides):
    """A parent's shape, and a function that slices and permutes it."""
    shape = draw(st.lists(st.integers(1, 9), max_size=5))
    steps = st.sampled_from([1, 1, 2, 3, *([-1, -2] if negative_strides else [])])
    key = []
    for length in shape:
        start = draw(st.integers(0, length - 1))
        sliced = slice(draw(st.sampled_from([None, start])), None, draw(steps))
        key += draw(st.sampled_from([[sliced], [sliced], [sliced], [start], [None, sliced]]))
    axes = draw(st.permutations(range(sum(not isinstance(item, int) for item in key))))
    return shape, lambda x: permute(x[(*key, ...)], *axes)


@given(data=st.data(), dtype=st.sampled_from([name for name in DTYPES if name != "bfloat16"]))
def test_moves_of_random_views(framework, data, dtype):
    x = Sample(framework, dtype, *data.draw(selections(framework.has_negative_strides)), seed=1)
    buf = dtpack.pack(x.view)
    np.testing.assert_array_equal(framework.get(buf), x.model.ravel(), strict=True)

    other = scattered(framework, x.shape, dtype)
    dtpack.accumulate(other.view, x.view, combining_op(dtype))
    x.model += other.model
    x.check()
    dtpack.copy(x.view, other.view)
    other.model[...] = x.model
    other.check()
    dtpack.unpack(buf, x.view)
    x.model[...] = framework.get(buf).reshape(x.shape)
    x.check()


@settings(max_examples=4 * settings().max_examples)
@given(data=st.data(), shape=st.lists(st.integers(1, 4), min_size=1, max_size=3))
def test_overlap_is_refused_exactly(data, shape):
    memory = np.arange(256, dtype="int16")

    def any_view():
        strides = [2 * data.draw(st.integers(-9, 9)) for _ in shape]
        return np.ndarray(shape, "int16", memory, 2 * data.draw(st.integers(120, 136)), strides)

    src, dst = any_view(), any_view()
    read, written = src.ravel().tolist(), dst.ravel().tolist()  # Each element holds its place.
    expected = memory.copy()
    if len(set(written)) < len(written) or (read != written and set(read) & set(written)):
        with pytest.raises(ValueError, match=r"overlaps itself|shares memory"):
            dtpack.copy(src, dst)
    else:
        dtpack.copy(src, dst)
        expected[written] = read
    np.testing.assert_array_equal(memory, expected)
