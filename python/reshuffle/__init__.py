"""Bootstrap and permutation inference on a Rust core."""

from . import indices, stats, stop
from ._bootstrap import bootstrap
from ._core import VERSION as __version__
from ._input.table import Table, table
from ._jackknife import jackknife
from ._options import ResamplingWarning
from ._permutation import permutation_test
from ._results import BootstrapResult, ConfidenceInterval, JackknifeResult, PermutationResult
from ._schemes import Blocks, Parametric

__all__ = [
    "Blocks",
    "BootstrapResult",
    "ConfidenceInterval",
    "JackknifeResult",
    "Parametric",
    "PermutationResult",
    "ResamplingWarning",
    "Table",
    "__version__",
    "bootstrap",
    "indices",
    "jackknife",
    "permutation_test",
    "stats",
    "stop",
    "table",
]
