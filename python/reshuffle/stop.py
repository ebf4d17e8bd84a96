"""Rules that end a sampled permutation test early. ``n_resamples`` is then the cap.

>>> import reshuffle as rs
>>> x, y = range(30), range(1, 31)
>>> result = rs.permutation_test((x, y), "median_diff", stop=rs.stop.precision(0.1), rng=1)
>>> bool(result.n_resamples < 200)
True
"""

from dataclasses import dataclass

from ._options import real

__all__ = ["Decision", "Precision", "decision", "precision"]


@dataclass(frozen=True)
class Precision:
    """See :func:`precision`."""

    relative_error: float


@dataclass(frozen=True)
class Decision:
    """See :func:`decision`."""

    alpha: float
    risk: float


def precision(relative_error: float = 0.1) -> Precision:
    """Stops once the p-value has about this relative standard error.

    That takes ``1 / relative_error**2`` arrangements as extreme as the data (Besag and Clifford
    1991). The p-value is valid at every level, so it may be adjusted by ``"holm"`` or ``"fdr"``.
    """
    return Precision(real("relative_error", relative_error))


def decision(alpha: float = 0.05, risk: float = 1e-3) -> Decision:
    """Stops once it is known on which side of ``alpha`` the p-value lies (Gandy 2009).

    The chance of stopping on the wrong side is at most ``risk``. Compare the p-value with this
    ``alpha`` and with no other.
    """
    return Decision(real("alpha", alpha), real("risk", risk))
