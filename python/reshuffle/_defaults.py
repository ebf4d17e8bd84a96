"""The statistic that a test uses when none is named."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ._input import Reading, Samples, outline, read
from ._input.arrays import Array
from ._input.table import Table
from ._options import refuse
from .stats import _built_in

_NEEDS_A_STATISTIC = (
    "with a categorical outcome needs event=, or statistic='chi2' to pool the strata's tables"
)

# The chance of a constant group from which Welch's F is given up.
_RARE = 1e-3
_BLOCK_VALUES = 2**18


def by_default(data: Any, how: Reading) -> tuple[str, Reading, Samples]:
    """The default statistic for the data, and the data as it reads it."""
    count, is_categorical = outline(data, how)
    if isinstance(data, Table) or (is_categorical and how.x is not None):
        refuse(_NEEDS_A_STATISTIC, strata=None if isinstance(data, Table) else how.strata)
        name = "chi2"
    elif how.exchange == "pairings":
        name = "pearson"
    else:
        is_paired = how.exchange == "samples"
        name = "welch_f" if count > 2 else "t" if count == 1 or is_paired else "welch_t"
    how = how._replace(statistic=_built_in(name))
    samples = read(data, how)
    if name == "welch_f" and risks_constant_groups(samples).any():
        name, how = "f", how._replace(statistic=_built_in("f"))
        samples.remarks += ("F pools the variances, since ties can leave a group with none.",)
    return name, how, samples


def risks_constant_groups(samples: Samples) -> Array:
    """For each outcome, whether a group is constant, or ties would often make it so when shuffled.

    Welch's F is then undefined, and undefined arrangements count as extreme. The second rule reads
    only the pooled values, and the first adds only what Welch's test would reject, so choosing by
    them keeps the level.
    """
    values = samples.values.reshape(len(samples.values), math.prod(samples.shape))
    ties = max(2, math.ceil(len(values) * _RARE ** (1 / min(samples.design.sizes))))
    step, found = max(1, _BLOCK_VALUES // len(values)), []
    for block in (values[:, at : at + step] for at in range(0, values.shape[1], step)):
        rising = np.sort(block.T)
        is_tied = (rising[:, ties - 1 :] == rising[:, : 1 - ties]).any(axis=1)
        is_flat = np.any([_is_constant(block[span]) for span in samples.design.spans()], axis=0)
        found.append((is_tied | is_flat) & ~_is_constant(block))
    return np.concatenate(found)


def _is_constant(block: Array) -> Any:
    return np.fmin.reduce(block) == np.fmax.reduce(block)
