"""A model's matrices from a formula and a frame."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .._input.arrays import is_frame, wrap
from .._options import extra
from .matrices import Matrices, omits

if TYPE_CHECKING:
    from .design import Formula


def of_formula(
    formula: str, data: Any, y: Any, contrasts: str, nan_policy: str
) -> tuple[Matrices, Formula]:
    formulaic = extra("formulaic", "models")
    # Imported late, since they need the extra.
    from .coding import CONTRASTS
    from .design import build

    if not isinstance(formula, str):
        raise ValueError(f"formula must be text such as 'y ~ a + b'; got {formula!r}")
    if not isinstance(contrasts, str) or contrasts not in CONTRASTS:
        raise ValueError(f"contrasts must be 'treatment' or 'sum'; got {contrasts!r}")
    frame = wrap(data)
    if not is_frame(frame):
        raise TypeError("data must be a pandas, polars or Arrow frame; for arrays, use from_arrays")
    try:
        read = build(formula, frame, y, contrasts, omits(nan_policy))
        return read.matrices(contrasts), read
    except (formulaic.errors.FormulaicError, SyntaxError) as error:
        # After its first line, formulaic repeats the formula in a terminal's colours.
        cause = str(error).partition("\n")[0]
    except RecursionError:
        cause = "an expression is too long; compute it as a column of the frame"
    shown = formula if len(formula) <= 200 else f"{formula[:100]} ... {formula[-100:]}"
    raise ValueError(f"the formula {shown!r} cannot be used: {cause}")
