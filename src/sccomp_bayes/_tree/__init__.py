"""The tree of cell types."""
