"""A least-squares fit by a model of each residual, for models that are slow or noisy."""
