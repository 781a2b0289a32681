"""The entry points, which call readers, inference, biometry and quality in order."""
