"""Compiled solvers and samplers of the deconvolution."""
