"""The command line: one module per command, which imports the engine inside `run_command` to keep `--help` fast."""
