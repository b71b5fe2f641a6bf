"""Compiled samplers of the regression."""
