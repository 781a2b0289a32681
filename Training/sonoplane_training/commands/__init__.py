"""One module per command of `sonoplane-train`, each with `add_arguments` and `run_command`."""
