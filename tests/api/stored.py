"""Pickles as users have stored them. Every later version must load them, so they are only added."""

import pickle

import dtpack

PICKLES = [
    b"cdtpack\nType\np0\n(Vresized(vector(3,2,-4,int32), lb=-8, extent=16)\np1\ntp2\nRp3\n.",
    b"\x80\x05\x95I\x00\x00\x00\x00\x00\x00\x00\x8c\x06dtpack\x94\x8c\x04Type\x94\x93\x94\x8c/"
    b"resized(vector(3,2,-4,int32), lb=-8, extent=16)\x94\x85\x94R\x94.",
]

for stored in PICKLES:
    loaded = pickle.loads(stored)
    assert isinstance(loaded, dtpack.Type)
    assert (loaded.lb, loaded.extent, loaded.basic) == (-8, 16, dtpack.int32)
    assert loaded.iov() == [(0, 8), (-16, 8), (-32, 8)]
