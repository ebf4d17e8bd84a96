"""Calls the shared library of the C interface, which `make capi` builds."""

import ctypes as c
import functools
from pathlib import Path

import numpy as np

POINTER, SIZE = c.c_void_p, c.c_size_t


def struct(*fields):
    """A pointer to a struct of these leading fields, with zeros after them."""
    kinds = [(f"field{at}", type(field)) for at, field in enumerate(fields)]
    kind = type("Struct", (c.Structure,), {"_fields_": [*kinds, ("rest", c.c_char * 256)]})
    return c.byref(kind(*fields))


@functools.cache
def library():
    built = Path(__file__).parents[1] / "target" / "release"
    return c.CDLL(next(p for p in built.glob("*reshuffle_c.*") if p.suffix in (".so", ".dylib")))


def call_c(job, data, name, count):
    values, sizes = np.concatenate(data), np.array([len(sample) for sample in data], np.uintp)
    run = library().rs_bootstrap if job == "bootstrap" else library().rs_permutation_test
    rows = struct(
        POINTER(values.ctypes.data), POINTER(), POINTER(sizes.ctypes.data), SIZE(len(data))
    )
    options, error = struct(c.c_uint64(1), SIZE(count), SIZE(1)), c.create_string_buffer(512)
    if run(rows, struct(c.c_char_p(name.encode())), options, struct(), None, error):
        raise ValueError(error.value.decode())
