from ._blend import blend
from ._cell_abundance import cell_abundance
from ._cell_type_tree import cell_type_tree
from ._dm_regression import dm_regression
from ._reference_profiles import reference_profiles

__all__ = ["blend", "cell_abundance", "cell_type_tree", "dm_regression", "reference_profiles"]
