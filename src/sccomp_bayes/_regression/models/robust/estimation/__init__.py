"""Stage 1: every coefficient of every cell type, with no selection and no shrinkage."""
