"""Labelled data, its validation and augmentation, and the batches that are drawn from it."""
