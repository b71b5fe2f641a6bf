"""The regression, on plain arrays."""
