import copy
import pickle

import numpy as np
import pytest
import torch

import dtpack
from dtpack import Type, int8, int16, int32


@pytest.mark.parametrize(
    ("made", "text"),
    [
        (Type.contiguous(3, int32), "contiguous(3,int32)"),
        (Type.vector(3, 2, -4, "int32"), "vector(3,2,-4,int32)"),
        (Type.hvector(2, 1, 9, np.float64), "hvector(2,1,9,float64)"),
        (Type.indexed([1, 2], (4, 0), torch.bfloat16), "indexed([1,2],[4,0],bfloat16)"),
        (Type.hindexed(np.array([1, 2]), range(8, 0, -4), int8), "hindexed([1,2],[8,4],int8)"),
        (Type.indexed_block(2, [6, 0], np.dtype("bool")), "indexed_block(2,[6,0],bool)"),
        (Type.hindexed_block(2, [6, 0], int8), "hindexed_block(2,[6,0],int8)"),
        (Type.structure([1, 2], [0, 8], [int8, "double"]), "struct([1,2],[0,8],[int8,float64])"),
        (Type.subarray([4, 5], [2, 2], [1, 3], int16), "subarray([4,5],[2,2],[1,3],C,int16)"),
        (Type.subarray([4], [2], [1], int16, order="F"), "subarray([4],[2],[1],Fortran,int16)"),
        (
            Type.darray(6, 5, [40, 50], ["block", "cyclic"], [None, 2], [2, 3], int8),
            "darray(6,5,[40,50],[block,cyclic],[default,2],[2,3],C,int8)",
        ),
        (Type.resized(int32, lb=-8, extent=16), "resized(int32, lb=-8, extent=16)"),
        (Type.dup(dtpack.short_int), "dup(short_int)"),
    ],
    ids=str,
)
def test_constructors_text_and_pickles(made, text):
    assert str(made) == text
    assert made == Type.parse(text) == eval(repr(made)) == copy.deepcopy(made)
    assert {made: 1}[Type(text)] == 1
    assert made != int8
    assert made != text
    for protocol in range(pickle.HIGHEST_PROTOCOL + 1):
        assert pickle.loads(pickle.dumps(made, protocol)) == made


def test_the_stored_form_of_a_pickle():
    stored = b"cdtpack\nType\np0\n(Vvector(3,2,-4,int32)\np1\ntp2\nRp3\n."
    assert pickle.dumps(Type.vector(3, 2, -4, int32), 0) == stored
    assert pickle.loads(stored).lb == -32


def test_a_long_repr_is_cut():
    long = Type.indexed_block(1, range(0, 30000, 3), int32)
    assert len(repr(long)) < 400
    assert repr(long).endswith("29997],int32) of 40000 bytes>")


def test_bounds():
    t = Type.parse("contiguous(3, resized(int32, lb=4, extent=-12))")
    assert (t.size, t.lb, t.extent, t.true_lb, t.true_extent) == (12, -20, 12, -24, 28)
    assert (t.elements, t.basic) == (3, int32)
    assert Type("struct([1,1],[0,4],[int8,int32])").basic is None
    assert Type.vector(3, 2**30, 2**30, int16).size == 3 * 2**31


def test_typemap_signature_and_iov():
    t = Type.structure([1, 2], [0, 4], [int8, int16])
    entries = [(int8, 0), (int16, 4), (int16, 6), (int8, 8), (int16, 12), (int16, 14)]
    assert list(t.typemap(2)) == entries
    assert (len(t.typemap(10**12)), t.typemap(10**12)[-1]) == (3 * 10**12, (int16, 8 * 10**12 - 2))
    with pytest.raises(IndexError):
        t.typemap()[3]
    assert list(t.signature(2)) == [(int8, 1), (int16, 2)] * 2
    assert t.signature(2).elements == 6
    assert t.signature(2).hash() == Type.contiguous(2, t).signature().hash() != t.signature().hash()
    assert t.iov(2) == [(0, 1), (4, 5), (12, 4)]
    assert t.iov(2, first=1, limit=1) == [(4, 5)]
    assert Type.from_iov([(8, 4), (0, 2)], int16).iov() == [(8, 4), (0, 2)]
    assert t.slice(1, 2).iov() == [(4, 2)]
    assert t.elements_in(7) == 4


def test_match():
    assert Type.vector(3, 1, 2, int32).match(int32, received_count=3)
    prefix = int32.match(int32, sent_count=2, received_count=3)
    assert (prefix.fits, prefix.equal, bool(prefix)) == (True, False, False)
    wrong = Type("struct([2,1],[0,8],[int32,int8])").match(int32, received_count=3)
    assert (wrong.common_elements, wrong.sent, wrong.received) == (2, int8, int32)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: Type.parse("vector(3,2,int32)"), ValueError, "line 1, column 12"),
        (lambda: Type.contiguous(-1, int8), ValueError, "count is -1"),
        (lambda: Type.contiguous(2**62, int32), OverflowError, "overflows 64 bits"),
        (lambda: Type.contiguous(1.5, int8), TypeError, "count: int"),
        (lambda: Type.contiguous(1, 4), TypeError, "expected a dtpack.Type"),
        (lambda: Type.subarray([1], [1], [0], int8, order="K"), ValueError, "order is 'K'"),
        (lambda: Type.darray(1, 0, [1], ["x"], [1], [1], int8), ValueError, "distribution is 'x'"),
        (lambda: Type.from_iov([], "contiguous(2,int8)"), ValueError, "must be a basic type"),
        (lambda: Type(torch.qint8), TypeError, "no type for the dtype qint8"),
    ],
)
def test_bad_arguments(make, error, message):
    with pytest.raises(error, match=message):
        make()


def test_explain(framework):
    x = framework.put(np.zeros((64, 64), "float32"))
    column = dtpack.explain(x[:, 0])
    assert column.plan == dtpack.explain(Type.vector(64, 1, 64, "float32")).plan
    assert column.plan != dtpack.explain(x[0]).plan
    assert column.table_bytes == 0
    assert column.host_strategy in str(column)
