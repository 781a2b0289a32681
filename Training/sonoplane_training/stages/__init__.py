"""Training stages: each builds a network, optimises it on a dataset with a loss, and exports it."""
