"""What the package writes into an object."""
