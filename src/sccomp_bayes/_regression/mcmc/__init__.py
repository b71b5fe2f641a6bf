"""Running chains, and judging when they have converged."""
