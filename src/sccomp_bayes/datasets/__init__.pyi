from ._cohorts import covid19, lung_cancer, pulmonary_fibrosis
from ._immune import immune_references
from ._simulated import simulated_bulk, simulated_cells

__all__ = ["covid19", "immune_references", "lung_cancer", "pulmonary_fibrosis", "simulated_bulk", "simulated_cells"]
