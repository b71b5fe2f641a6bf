from . import datasets, get, io, pl, tl
from ._messages import ConvergenceWarning, DataWarning
from ._version import __version__

__all__ = ["ConvergenceWarning", "DataWarning", "__version__", "datasets", "get", "io", "pl", "tl"]
