"""Samples, references and cell sizes, checked and brought onto the same genes."""
