"""What a result remembers of a model's test or bootstrap."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._call import Call, ModelOutcomes, Options
from .._control import Machine
from .._input import InputSpec, Samples
from .._input.arrays import Array
from .._input.samples import Design
from .._options import BootstrapOptions, PermutationOptions
from .matrices import Matrices


class ModelTestOptions(NamedTuple):
    test: PermutationOptions
    method: str
    robust: bool
    strata: Array | None
    only: list[int] | None
    ss: str | None
    terms: list[tuple[int, int, list[int]]] | None
    """None to test coefficients; else each term's columns and predictors."""
    error_factors: list[Array]
    error_terms: list[list[int]]


class ModelBootstrapOptions(NamedTuple):
    bootstrap: BootstrapOptions
    scheme: str
    clusters: Array | None


@dataclass(frozen=True, eq=False)
class ModelCall(Call[Options]):
    matrices: Matrices
    model_options: Any
    """:class:`ModelTestOptions` or :class:`ModelBootstrapOptions`, which hold ``options`` too."""
    fitted: Array
    """The coefficients, for a test; their classical standard errors, for a bootstrap."""

    def table(self, title: str, rows: list[str], row_labels: list[str]) -> ModelOutcomes:
        shape = (len(rows), *self.matrices.shape)
        return ModelOutcomes(title, shape, rows, row_labels, self.matrices.response_names)

    def for_each_response(self, columns: list[Array]) -> Array:
        return np.column_stack(columns) if self.matrices.shape else columns[0]


def model_call(
    matrices: Matrices,
    options: ModelTestOptions | ModelBootstrapOptions,
    machine: Machine,
    fitted: Array,
) -> ModelCall[Any]:
    labels = getattr(options, "strata", None), getattr(options, "clusters", None)
    described = Samples(
        [],
        Design((len(matrices.design),), False, *labels),
        [],
        subject=matrices.title,
        remarks=matrices.remarks,
        n_omitted=matrices.n_omitted,
    )
    return ModelCall(
        described, InputSpec(None), None, options[0], machine, matrices, options, fitted
    )
