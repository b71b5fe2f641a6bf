"""The deconvolution, on plain arrays."""
