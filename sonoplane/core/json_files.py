"""Reading and writing of JSON documents."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sonoplane.core.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

FORMAT_VERSION = 1  # the value of the key `format` in results and labels


def read_json(path: Path) -> dict[str, Any]:
    """Read the JSON object in a file.

    Raises:
        InputError: If `path` is unreadable or does not contain a JSON object.
    """
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON ({error})") from error
    if not isinstance(document, dict):
        raise InputError(f"{path}: expected a JSON object, not {type(document).__name__}")
    return document


def write_json(path: Path, document: dict[str, Any]) -> None:
    """Write `document` atomically, so that an interrupted write leaves the previous file intact."""
    partial_path = path.with_name(path.name + ".partial")
    partial_path.write_text(json.dumps(document, indent=1, allow_nan=False) + "\n", encoding="utf-8")
    partial_path.replace(path)


def round_for_json(values: "ArrayLike", digits: int) -> Any:
    """Round `values` to `digits` decimals, and return them as a Python float or nested lists of floats."""
    import numpy as np  # imported lazily, so that reading JSON does not load numpy

    return (np.round(np.asarray(values, dtype=float), digits) + 0.0).tolist()  # adding zero converts -0.0 to 0.0
