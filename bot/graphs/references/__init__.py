"""The right outputs of a model, and how closely a backend must match them."""
