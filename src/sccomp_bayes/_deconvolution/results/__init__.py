"""What is computed from a fitted mixture."""
