"""The panel of the Biometry module."""
