"""Linear models: from a formula or arrays to tests and intervals."""
