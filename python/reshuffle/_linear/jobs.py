"""A model's test and bootstrap, in a form that a result can run again."""

from __future__ import annotations

import functools
import itertools
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._bootstrap_job import BootstrapJob
from .._bootstrap_job import Options as BootstrapOptions
from .._control import Control, Machine
from .._input import Reading, Samples
from .._input.arrays import Array
from .._input.samples import Design
from .._job import Found, Job
from .._permutation_job import Options as TestOptions
from .._permutation_job import PermutationJob
from .matrices import Matrices


class ModelTestOptions(NamedTuple):
    test: TestOptions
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


class ModelJob(Job):
    """Its outcomes are some rows of a table, each for every response."""

    row_names: list[str]

    def __init__(
        self,
        matrices: Matrices,
        machine: Machine,
        strata: Array | None = None,
        clusters: Array | None = None,
    ) -> None:
        design = Design((len(matrices.design),), False, strata, clusters)
        samples = Samples(
            [],
            design,
            [],
            subject=matrices.title,
            remarks=matrices.remarks,
            n_omitted=matrices.n_omitted,
        )
        Job.__init__(self, samples, Reading(None), "", machine)
        self.matrices = matrices

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.row_names), *self.matrices.shape)

    def names(self) -> tuple[Any, ...]:
        return tuple(self.row_names)

    def row_labels(self) -> list[str]:
        return self.row_names

    def labels(self) -> tuple[Any, ...]:
        if not self.matrices.shape:
            return tuple(self.row_labels())
        pairs = itertools.product(self.row_labels(), self.matrices.response_names)
        return tuple(f"{row} on {response}" for row, response in pairs)

    def name_columns(self) -> dict[str, list[Any]]:
        if not self.matrices.shape:
            return {"name": list(self.row_names)}
        responses = list(self.matrices.response_names)
        return {
            "name": [name for name in self.row_names for _ in responses],
            "response": responses * len(self.row_names),
        }

    def for_each_response(self, columns: list[Array]) -> Array:
        return np.column_stack(columns) if self.matrices.shape else columns[0]


class Row(NamedTuple):
    name: str
    stratum: str
    df: int
    residual_df: int
    flips: bool


class ModelTestJob(ModelJob, PermutationJob):
    def __init__(
        self, matrices: Matrices, options: ModelTestOptions, machine: Machine, coefficients: Array
    ) -> None:
        ModelJob.__init__(self, matrices, machine, options.strata)
        self.options, self.model_options, self._coefficients = options.test, options, coefficients
        self.tests_terms = options.terms is not None

    @property
    def title(self) -> str:
        return "terms" if self.tests_terms else "coefficients"

    def run(self, options: TestOptions, samples: Samples | None = None) -> Found:
        with Control(self.machine) as control:
            found = control.natively(
                functools.partial(_core.test_model, self.matrices, self.model_options)
            )
        names = (
            [term.name for term in self.matrices.terms]
            if self.tests_terms
            else self.matrices.columns
        )
        strata = [*map(":".join, self.matrices.error_terms), "Within"]
        self.all_rows = [
            Row(names[term], strata[stratum if self.tests_terms else -1], *rest)
            for term, stratum, *rest in found["rows"]
        ]
        self.rows = [row for row in self.all_rows if row.df]
        self.row_names = [row.name for row in self.rows]
        return found

    def row_labels(self) -> list[str]:
        has_strata = bool(self.model_options.error_terms)
        return [f"{row.stratum}/{row.name}" if has_strata else row.name for row in self.rows]

    def estimate(self) -> Array | None:
        if self.tests_terms:
            return None
        return self._coefficients[
            [self.matrices.columns.index(name) for name in self.row_names]
        ].ravel()

    def null_response(self, number: int, row: int) -> Array:
        place, responses = (
            self.all_rows.index(self.rows[row]),
            range(len(self.matrices.response_names)),
        )
        return self.for_each_response(
            [
                _core.model_null_response(
                    self.matrices, self.model_options, place, response, number
                )
                for response in responses
            ]
        )


class ModelBootstrapJob(ModelJob, BootstrapJob):
    title = "coefficients"

    def __init__(
        self,
        matrices: Matrices,
        options: ModelBootstrapOptions,
        machine: Machine,
        standard_errors: Array,
    ) -> None:
        ModelJob.__init__(self, matrices, machine, clusters=options.clusters)
        self.options, self.scheme, self.model_options = options.bootstrap, options.scheme, options
        self.row_names, self.standard_errors = matrices.columns, standard_errors

    def run(self, options: BootstrapOptions, known: Array | None, keep: bool) -> Found:
        self.check_room(
            options.n_resamples / (1 if keep else len(self.matrices.response_names)),
            "the bootstrap distribution",
        )
        with Control(self.machine) as control:
            own = self.model_options._replace(bootstrap=options)
            return control.natively(
                functools.partial(_core.bootstrap_model, self.matrices, own, keep)
            )

    def resample(self, number: int) -> tuple[Array, Array]:
        responses = range(len(self.matrices.response_names))
        each = [
            _core.model_resample(self.matrices, self.model_options, at, number) for at in responses
        ]
        return self.matrices.design[each[0][0]], self.for_each_response(
            [values for _, values in each]
        )
