"""A finished fit, and the tables that are made from it."""
