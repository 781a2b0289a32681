"""The output of the agent's search for a standard plane."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sonoplane.core.geometry import Plane
from sonoplane.core.json_files import round_for_json


@dataclass(frozen=True)
class PlaneErrorEstimate:
    """The agent's estimate of the error of its current plane, from the slices alone.

    Attributes:
        tilt_rad: The tilt to the standard plane, as the sine of the angle.
        offset: The signed distance to the standard plane, in organ radii.
        tilt_std_rad: The error that the agent expects in `tilt_rad`.
        offset_std: The error that the agent expects in `offset`.
    """

    tilt_rad: float
    offset: float
    tilt_std_rad: float
    offset_std: float


@dataclass(frozen=True)
class SearchTrace:
    """The steps of a search. Step 0 is the initial plane.

    Attributes:
        planes: The LPS plane at each step.
        q_values: The value of each action at each step, each of shape (8,).
        chosen_index: The step that adaptive dynamic termination (ADT) selected.
        estimate: The agent's estimate at that step. It is not stored, so a parsed trace has None.
    """

    planes: tuple[Plane, ...] = ()
    q_values: tuple[np.ndarray, ...] = ()
    chosen_index: int = 0
    estimate: PlaneErrorEstimate | None = None

    @classmethod
    def from_steps(cls, planes: Sequence[Plane], q_values: Sequence[np.ndarray], chosen_index: int) -> Self:
        """Create a trace from the values that `to_dict` stores."""
        return cls(tuple(planes), tuple(q_values), chosen_index)

    @property
    def plane(self) -> Plane:
        """The plane at the chosen step."""
        return self.planes[self.chosen_index]

    def concatenate(self, continuation: "SearchTrace") -> "SearchTrace":
        """Append the steps of `continuation`, whose chosen step becomes that of the result."""
        return SearchTrace(
            self.planes + continuation.planes,
            self.q_values + continuation.q_values,
            len(self.planes) + continuation.chosen_index,
            continuation.estimate,
        )

    def to_dict(self) -> dict[str, Any]:
        """Serialize to the `search` of a plane in a result."""
        steps = [
            plane.to_dict() | {"q_values": round_for_json(q_values, 3)}
            for plane, q_values in zip(self.planes, self.q_values, strict=True)
        ]
        return {"steps": steps, "chosen": self.chosen_index}
