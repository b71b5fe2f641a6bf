"""BLEND as published."""
