"""Compiled arithmetic, and the running of independent tasks."""
