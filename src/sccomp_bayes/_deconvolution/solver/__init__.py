"""The Newton steps that both models share."""
