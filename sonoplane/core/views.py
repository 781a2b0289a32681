"""The 2D views, with their organs and measurements, as defined in `data/views.json`."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Any

from sonoplane.core.errors import InputError
from sonoplane.core.json_files import read_json


@dataclass(frozen=True)
class Organ:
    """An organ that is measured on 2D images.

    Attributes:
        name: The key in `ORGANS`.
        model_set: The name of the model set that detects the organ.
        network: The name of the network in that set.
        calipers: The names of its lengths. With a circumference, these are two orthogonal diameters of its contour.
        circumference: The name of its circumference, if any.
        is_last_caliper_major_axis: Whether the major axis of the contour gives the direction of the second caliper.
        contour_network: The name of the network that refines the contour, if any.
        intracranial_model_set: The name of the model set for calipers inside the organ, or "".
    """

    name: str
    model_set: str
    network: str
    calipers: Sequence[str]
    circumference: str | None
    is_last_caliper_major_axis: bool
    contour_network: str | None
    intracranial_model_set: str


@dataclass(frozen=True)
class View:
    """A standard 2D view of an organ.

    Attributes:
        name: The key in `VIEWS`.
        title: The display title.
        organ: The organ in the view.
        intracranial_calipers: The names of the calipers on structures inside the organ.
        prior: The ratio of its frequency in use to its frequency in training, relative to the organ's other views.
    """

    name: str
    title: str
    organ: Organ
    intracranial_calipers: Sequence[str]
    prior: float

    @property
    def measurements(self) -> list[str]:
        return [name for name in (self.organ.circumference, *self.organ.calipers, *self.intracranial_calipers) if name]


@dataclass(frozen=True)
class Quantity:
    """The definition of a named measurement.

    Attributes:
        title: The display title.
        convention: Where the calipers lie, such as "outer to outer".
        plausible_range_mm: A value outside this range indicates a wrong scale.
        flag_threshold_mm: A value at or above this is flagged.
        ratio_to: The name of the measurement by which it is divided to report a ratio.
        is_paired: Whether the structure exists on both sides of the midline.
    """

    title: str
    convention: str | None = None
    plausible_range_mm: Sequence[float] = (0.0, inf)
    flag_threshold_mm: float = inf
    ratio_to: str | None = None
    is_paired: bool = False


def _parse_organ(name: str, fields: dict[str, Any]) -> Organ:
    return Organ(
        name=name,
        model_set=fields["models"],
        network=fields["network"],
        calipers=fields["calipers"],
        circumference=fields.get("circumference"),
        is_last_caliper_major_axis=fields.get("longest_is_last", False),
        contour_network=fields.get("rim"),
        intracranial_model_set=fields.get("inner_models", ""),
    )


def _parse_view(name: str, fields: dict[str, Any]) -> View:
    return View(name, fields["title"], ORGANS[fields["organ"]], fields["inner"], fields.get("prior", 1.0))


def _parse_quantity(fields: dict[str, Any]) -> Quantity:
    return Quantity(
        title=fields["title"],
        convention=fields.get("convention"),
        plausible_range_mm=fields.get("possible_mm", Quantity.plausible_range_mm),
        flag_threshold_mm=fields.get("flag_from_mm", Quantity.flag_threshold_mm),
        ratio_to=fields.get("ratio_to"),
        is_paired=fields.get("paired", Quantity.is_paired),
    )


_DOCUMENT = read_json(Path(__file__).parents[1] / "data" / "views.json")
ORGANS = {name: _parse_organ(name, fields) for name, fields in _DOCUMENT["organs"].items()}
VIEWS = {name: _parse_view(name, fields) for name, fields in _DOCUMENT["views"].items()}
QUANTITIES = {name: _parse_quantity(fields) for name, fields in _DOCUMENT["measurements"].items()}


def get_view(name: str) -> View:
    """Return the view that matches `name`, ignoring case and surrounding whitespace, or raise an InputError."""
    for view in VIEWS.values():
        if view.name.lower() == str(name).strip().lower():
            return view
    raise InputError(f"view {name!r}: expected one of {', '.join(VIEWS)}")
