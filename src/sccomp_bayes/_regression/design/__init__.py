"""From a formula and the samples' covariates to the columns that a model fits."""
