"""Input normalization and output activations that several networks share."""

import numpy as np


def standardize_crops(crops: np.ndarray) -> np.ndarray:
    """Scale each crop of a batch, shape (n, z, y, x), to zero mean and unit standard deviation, clipped above at 6.

    This removes the scanner's gain and the range of the pixel type.
    """
    centered = crops - crops.mean(axis=(1, 2, 3), keepdims=True)
    std = np.sqrt(np.mean(centered * centered, axis=(1, 2, 3), keepdims=True))
    return np.minimum(centered / np.maximum(std, 1e-20), 6)


def compute_sigmoid(logits: np.ndarray) -> np.ndarray:
    """Compute the logistic function, without overflow."""
    return 0.5 + 0.5 * np.tanh(logits / 2)


def compute_softmax(logits: np.ndarray) -> np.ndarray:
    """Compute the softmax along the last axis."""
    exponentials = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)
