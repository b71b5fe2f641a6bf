"""The default model: estimate every effect, then select among the estimates."""
