"""The UterUS data set (Boneš et al. 2024) in its published directory layout."""

from pathlib import Path
from typing import Any

VOLUME_DIRECTORY, MASK_DIRECTORY = "annotated_volumes", "annotations"
PROBE_POSITION = [0, 0, 0]  # LPS; the transvaginal probe is near the origin of every file
# The maximum-area triangle of these masks does not have its corners at two horns and a cervical tip.
CASES_WITHOUT_CORNERS = frozenset({"13_10", "13_34", "22_07", "22_10", "22_22", "22_37"})


def find_uterus_cases(root: Path) -> dict[Path, dict[str, Any]]:
    """Return the path of each UterUS mask under `root`, with the label document that describes its case."""
    documents = {}
    for mask_path in sorted(root.glob(f"**/{MASK_DIRECTORY}/*.nii.gz")):
        if (mask_path.parents[1] / VOLUME_DIRECTORY).is_dir():
            case = mask_path.name.removesuffix(".nii.gz")
            documents[mask_path] = {
                "anatomy": "uterus",
                "patient": case,
                "source": f"../{VOLUME_DIRECTORY}/{mask_path.name}",
                "segmentation": mask_path.name,
                "probe_position": PROBE_POSITION,
                "derive_landmarks": case not in CASES_WITHOUT_CORNERS,
            }
    return documents
