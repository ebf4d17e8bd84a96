"""What the calls return."""

from .base import ConfidenceInterval
from .bootstrap import BootstrapResult, JackknifeResult
from .permutation import PermutationResult

__all__ = ["BootstrapResult", "ConfidenceInterval", "JackknifeResult", "PermutationResult"]
