from ._abundance import read_abundance
from ._expression import read_bulk, read_references

__all__ = ["read_abundance", "read_bulk", "read_references"]
