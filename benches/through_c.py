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


def through_c(job, data, statistic):
    """A function of the number of resamples. The data is laid out beforehand, as C holds it."""
    samples, second = (data[:1], 1.0 * data[1]) if statistic.columns == 2 else (data, None)
    values = np.concatenate(samples, dtype=float)
    sizes = np.array([len(sample) for sample in samples], np.uintp)
    run = library().rs_bootstrap if job == "bootstrap" else library().rs_permutation_test
    given = [] if statistic.parameter is None else [c.pointer(c.c_double(statistic.parameter))]
    # As from Python, tests are sampled: `exact` follows eight options that keep their defaults.
    rest = [] if job == "bootstrap" else [*(c.c_uint64(),) * 8, c.c_int(-1)]

    def call(count):
        arrays = (
            POINTER(None if each is None else each.ctypes.data) for each in (values, second, sizes)
        )
        rows, error = struct(*arrays, SIZE(len(samples))), c.create_string_buffer(512)
        named = struct(c.c_char_p(statistic.name.encode()), *given)
        if run(
            rows, named, struct(c.c_uint64(1), SIZE(count), SIZE(1), *rest), struct(), None, error
        ):
            raise ValueError(error.value.decode())

    return call
