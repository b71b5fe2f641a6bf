"""What users put in: cells, metadata, matrices and references."""
