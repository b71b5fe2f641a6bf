"""The two regression models."""
