"""Data sets and R's answers, which lie beside the checkout because their licences differ."""

import functools
import json
import math
import os
from pathlib import Path

import pandas as pd
import pytest

FOLDER = Path(__file__).parents[2] / "shared" / "reference"


def path(name):
    if not FOLDER.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no reference data in {FOLDER}")
    return FOLDER / name


@functools.cache
def cases(file="expected.json"):
    content = json.loads(path(file).read_text())
    return {case["id"]: case for case in content}


def frame(name):
    return pd.read_csv(path("data") / name)


def frame_of(case_id):
    return frame(cases()[case_id]["data"])


def agree(case_id, found, resamples=None, skip=(), slack=0.0):
    """Checks every value of the case but ``skip``: to 1e-10, or to 4.5 Monte Carlo errors."""
    case = cases()[case_id]
    for name, expected in case["values"].items():
        if name in skip:
            continue
        allowed = (
            1e-10 * abs(expected)
            + 1e-15 * (abs(expected) > 1e-15)
            + case.get("rounding", {}).get(name, 0)
        )
        if name in case.get("mc_se", {}):
            theirs = case["n_resamples"]
            allowed += 4.5 * case["mc_se"][name] * math.sqrt(1 + theirs / (resamples or math.inf))
            if name.endswith(("_low", "_high")):
                allowed += slack
            elif "p_" in name and resamples:
                allowed += 3 / resamples
        assert found[name] == pytest.approx(expected, rel=0, abs=allowed), f"{case_id}: {name}"
