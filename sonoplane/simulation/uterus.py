"""A simulated adult uterus. Its axes are x from horn to horn, y along the coronal normal and z towards the fundus.

Cavity coordinates describe a flat, symmetric cavity. Straight coordinates add its asymmetries, and organ coordinates
add the flexion.
"""

import numpy as np

from sonoplane.core.cavity import build_cavity_frame, fit_plane
from sonoplane.core.errors import InputError
from sonoplane.core.geometry import Plane, normalize_vectors
from sonoplane.simulation.noise import generate_texture
from sonoplane.simulation.organ import SimulatedOrgan, build_probe_rotation, check_parameter_range
from sonoplane.simulation.probe import Probe, sample_transvaginal_probe
from sonoplane.simulation.shapes import (
    Shape,
    build_ellipsoid,
    build_tube,
    compute_column_norms,
    compute_occupancy,
    compute_surface_weight,
    to_column,
)
from sonoplane.simulation.tissue import FLUID_SCATTER, Tissue

# The probability of each form, and the range of its fundal indentation in reference millimetres (negative if convex).
UTERINE_FORMS = {
    "normal": (0.55, -3, 4),
    "arcuate": (0.17, 4, 10),
    "septate": (0.16, 11, 24),
    "bicornuate": (0.12, 14, 24),
}
BEND_START_Z_MM, BEND_LENGTH_MM = 2.0, 26.0  # the upper end and the arc length of the flexed segment
TRANSVAGINAL_FRACTION = 0.8  # of the scans; the others are transabdominal
TRANSVERSE_OFFSET_MM = 3.0  # below the line between the horns


class Uterus(SimulatedOrgan):
    """A uterus whose horns differ in all three coordinates. The cavity and the horns determine its planes.

    Args:
        rng: The source of every random value, including each of the following arguments that is None.
        form: A key of `UTERINE_FORMS`.
        flexion_deg: From -90 (retroflexed) to 90 (anteflexed).
        endometrium_mm: The endometrial thickness, from 1 to 25.
        fibroids: The number of fibroids, from 0 to 6.
    """

    radius_mm = 42.0
    typical_beam_direction = np.array([0.0, 1.0, 0.0])

    def __init__(
        self,
        rng: np.random.Generator,
        form: str | None = None,
        flexion_deg: float | None = None,
        endometrium_mm: float | None = None,
        fibroids: int | None = None,
    ) -> None:
        check_parameter_range("flexion_deg", flexion_deg, -90, 90)
        check_parameter_range("endometrium_mm", endometrium_mm, 1, 25)
        check_parameter_range("fibroids", fibroids, 0, 6)
        if form is not None and form not in UTERINE_FORMS:
            raise InputError(f"the phantom parameter form must be one of {', '.join(UTERINE_FORMS)}, not {form!r}")
        self.rng = rng
        form_probabilities = [probability for probability, _, _ in UTERINE_FORMS.values()]
        self.form = form or str(rng.choice(list(UTERINE_FORMS), p=form_probabilities))
        self.scale_factor = float(np.clip(rng.normal(0.95, 0.11), 0.65, 1.3))
        self.axis_scales = self.scale_factor * rng.normal(1, 0.04, 3)
        if flexion_deg is None:
            flexion_deg = rng.uniform(0, 70) * rng.choice([1, -1], p=[0.75, 0.25])
        self.flexion_rad = max(abs(float(np.radians(flexion_deg))), 0.02)
        self.flexion_sign = 1 if flexion_deg >= 0 else -1
        if endometrium_mm is None:
            endometrium_mm = rng.uniform(3, 15)
        self.half_endometrium_mm = endometrium_mm / 2 / self.axis_scales[1]
        self.fibroid_count = int(rng.choice(4, p=[0.72, 0.16, 0.08, 0.04])) if fibroids is None else fibroids

        self.indentation_mm = rng.uniform(*UTERINE_FORMS[self.form][1:])
        self.horn_x = rng.uniform(9.5, 16) + 0.25 * self.indentation_mm + 2 * (self.form == "bicornuate")
        self.horn_z, self.internal_os_z = rng.normal(24, 1.2), rng.uniform(-15, -7)
        self.external_os_z = self.internal_os_z - rng.normal(26, 2.5)
        self.flare_exponent, self.isthmus_radius = rng.uniform(1, 2.4), rng.uniform(1.8, 3.6)
        self.horn_radius, self.cavity_radius = rng.uniform(1, 1.7), rng.uniform(3, 4.5)
        self.wall_thickness_mm = rng.uniform(11, 17)
        self.width_asymmetry, self.skew = rng.normal(0, 0.05), rng.normal(0, 0.06)
        self.horn_y_offsets = rng.normal(0, 1.2, 2)
        self.landmarks = {
            "horn_1": self._map_cavity_point(-self.horn_x, self.horn_z),
            "horn_2": self._map_cavity_point(self.horn_x, self.horn_z),
            "endometrium_bottom": self._bend_point(0, 0, self.internal_os_z + 0.7),
            "wall_bottom": self._bend_point(0, 0, self.external_os_z),
        }
        cavity_points = self._sample_cavity()
        self.center, coronal = cavity_points.mean(axis=0), fit_plane(cavity_points)
        x_axis, y_axis, z_axis, origin = build_cavity_frame(np.array([*self.landmarks.values()][:3]), coronal)[:3].T
        self.planes = {
            "S": Plane.from_vectors(origin, x_axis, -z_axis).center_on(self.center),
            "T": Plane.from_vectors(origin - TRANSVERSE_OFFSET_MM * z_axis, z_axis, x_axis),
            "C": Plane.from_vectors(self.center, y_axis, -x_axis),
        }

    def sample_probe(self, rng: np.random.Generator) -> tuple[Probe, np.ndarray, np.ndarray]:
        """Sample a probe. A transvaginal probe lies in the fornix on the concave side, with a near-sagittal fan."""
        if rng.random() >= TRANSVAGINAL_FRACTION:
            return super().sample_probe(rng)
        depth_mm = 10 + self.scale_factor * (self.half_endometrium_mm + self.wall_thickness_mm + rng.uniform(2, 9))
        beam_direction = normalize_vectors(np.array([0, -self.flexion_sign, 0.15]) + rng.normal(0, [0.12, 0, 0.2]))
        rotation = build_probe_rotation(beam_direction, np.array([rng.normal(0, 0.15), 0, 1]))
        return sample_transvaginal_probe(depth_mm, rng), rotation, rng.normal([0, 0, depth_mm], [3, 1.5, 1])

    def build_structures(self) -> dict[str, Shape]:
        """Build the solid of the cavity."""

        def compute_distance(points: np.ndarray) -> np.ndarray:
            return self._compute_cavity_distances(self._straighten_points(points))[0]

        return {"cavity": Shape(compute_distance, np.array([-32, -30, -20]), np.array([32, 30, 36]))}

    def compute_calipers(self) -> dict[str, np.ndarray]:
        """Compute the interostial distance, fundal indentation, cavity length and endometrial thickness."""
        horns = self.planes["C"].project_points([self.landmarks["horn_1"], self.landmarks["horn_2"]])
        heights = np.arange(self.horn_z + 6, self.internal_os_z, -0.02, dtype=np.float32)
        fundus_height = heights[np.argmax(self._compute_edge_distance(0 * heights, heights) < 0)]
        apex = self.planes["C"].project_points(self._bend_point(0, 0, fundus_height))
        horn_axis = horns[1] - horns[0]
        projection = horns[0] + horn_axis * ((apex - horns[0]) @ horn_axis) / (horn_axis @ horn_axis)
        midline_heights = np.linspace(fundus_height, self.internal_os_z + 0.7, 40, dtype=np.float32)
        half_thicknesses = self._compute_half_thickness(
            self._compute_edge_distance(0 * midline_heights, midline_heights), midline_heights
        )
        half_thickness, height = half_thicknesses.max(), midline_heights[half_thicknesses.argmax()]
        return {
            "interostial": horns,
            "fundal_indentation": np.array(
                [projection, apex if (apex - projection) @ self.planes["T"].normal < 0 else projection]
            ),
            "cavity_length": np.array([self._bend_point(0, 0, height) for height in midline_heights]),
            "endometrial_thickness": np.array([self._bend_point(0, side * half_thickness, height) for side in (-1, 1)]),
        }

    def _bend_point(self, x: float, y: float, z: float) -> np.ndarray:
        """Convert a point from straight coordinates to organ coordinates."""
        radius = BEND_LENGTH_MM / self.flexion_rad
        angle = np.clip((BEND_START_Z_MM - z) / radius, 0, self.flexion_rad)
        overhang, arc_radius = BEND_START_Z_MM - z - radius * angle, radius - self.flexion_sign * y
        bend_depth = radius - arc_radius * np.cos(angle) + overhang * np.sin(angle)
        height = BEND_START_Z_MM - arc_radius * np.sin(angle) - overhang * np.cos(angle)
        return np.array([x, self.flexion_sign * bend_depth, height])

    def _straighten_points(self, points: np.ndarray) -> np.ndarray:
        """Convert `points`, shape (3, n), from organ coordinates to straight coordinates."""
        radius = BEND_LENGTH_MM / self.flexion_rad
        u, v = radius - self.flexion_sign * points[1], BEND_START_Z_MM - points[2]
        angle = np.clip(np.arctan2(v, u), 0, self.flexion_rad)
        cos, sin = np.cos(angle), np.sin(angle)
        arc_length = radius * angle + v * cos - u * sin
        return np.stack([points[0], self.flexion_sign * (radius - u * cos - v * sin), BEND_START_Z_MM - arc_length])

    def _map_cavity_point(self, lateral: float, height: float) -> np.ndarray:
        """Convert a point from cavity coordinates to organ coordinates."""
        x = lateral * (1 + self.width_asymmetry * np.sign(lateral))
        y = self.horn_y_offsets[int(x > 0)] * (lateral / self.horn_x) ** 4
        return self._bend_point(x, y, height + self.skew * x)

    def _compute_edge_distance(self, lateral: np.ndarray, height: np.ndarray) -> np.ndarray:
        """Compute the signed distance, in cavity coordinates, to the edge of a flared triangle with a tube per horn."""
        lateral = np.abs(lateral)
        fraction = np.clip((height - self.internal_os_z) / (self.horn_z - self.internal_os_z), 0, 1)
        flare = (self.horn_x - self.isthmus_radius) * fraction**self.flare_exponent
        side_distance = 0.85 * (lateral - self.isthmus_radius - flare)
        exponent = 1 + 4 / (4 + max(self.indentation_mm, 0))
        indentation = self.indentation_mm * (1 - np.minimum(lateral / self.horn_x, 1) ** exponent)
        fundus_distance = height - self.horn_z + indentation
        root_height = self.horn_z - max(self.indentation_mm, 0) - 1.1 * self.cavity_radius
        horn = build_tube(
            [(0, 0, root_height, self.cavity_radius), (self.horn_x - 0.4, 0, self.horn_z - 0.3, self.horn_radius)]
        )
        os_distance = self.internal_os_z - height + np.minimum(lateral, self.isthmus_radius) ** 2 / self.isthmus_radius
        triangle_distance = np.maximum(np.maximum(side_distance, 0.8 * fundus_distance), os_distance)
        return np.minimum(triangle_distance, horn.compute_distance(np.stack([lateral, 0 * lateral, height])))

    def _compute_half_thickness(self, edge_distance: np.ndarray, height: np.ndarray) -> np.ndarray:
        """Compute half the endometrial thickness, which tapers towards the cavity's edge and the isthmus."""
        depth = np.clip(-edge_distance / self.cavity_radius, 0, 1)
        isthmus_taper = np.clip((height - self.internal_os_z) / 18, 0.3, 1)
        return 1 + (self.half_endometrium_mm - 1) * np.sqrt(depth * (2 - depth)) * isthmus_taper

    def _compute_cavity_distances(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Compute the distances of `points` in straight coordinates to the cavity's surface, edge and mid-surface."""
        x, y, z = points
        lateral = x / (1 + self.width_asymmetry * np.sign(x))
        edge_distance = self._compute_edge_distance(lateral, z - self.skew * x)
        horn_weight = np.minimum(np.abs(lateral) / self.horn_x, 1.2) ** 4
        mid_surface_distance = y - np.where(x > 0, *self.horn_y_offsets[::-1]) * horn_weight
        face_distance = np.abs(mid_surface_distance) - self._compute_half_thickness(edge_distance, z)
        return np.maximum(edge_distance, face_distance).astype(np.float32), edge_distance, mid_surface_distance

    def _sample_cavity(self) -> np.ndarray:
        """Return the points of a regular grid that lie in the cavity, shape (n, 3)."""
        shape = self.build_structures()["cavity"]
        points = np.mgrid[tuple(map(slice, shape.low, shape.high, [0.8] * 3))].reshape(3, -1).astype(np.float32)
        return points[:, shape.compute_distance(points) < 0].T.astype(float)

    def paint_tissue(self, tissue: Tissue) -> None:
        """Paint the pelvis, the uterine wall and the fibroids."""
        myometrium_scatter = self.rng.uniform(0.22, 0.6)
        self._paint_pelvis(tissue, myometrium_scatter)
        points = self._straighten_points(tissue.points)
        serosa_distance = self._compute_serosa_distance(points)
        indices = np.flatnonzero(serosa_distance < 0.6)
        wall = self._build_wall(points[:, indices], serosa_distance[indices], myometrium_scatter)
        tissue.blend_tissue(indices, wall, compute_occupancy(serosa_distance[indices]))
        for _ in range(self.fibroid_count):
            radius, angle = self.rng.uniform(4, 14), self.rng.uniform(0, 2 * np.pi)
            depth = (self.half_endometrium_mm + radius + self.rng.uniform(0, 6)) * np.sign(np.sin(angle))
            center = self._bend_point(15 * np.cos(angle), depth, self.rng.uniform(2, 28))
            fibroid = build_ellipsoid(center, radius * self.rng.normal(1, 0.08, 3))
            scatter = self.rng.uniform(0.35, 1.3) * myometrium_scatter
            tissue.paint_shape(fibroid, scatter, 0.4, edge_mm=1.5, absorption=self.rng.uniform(0.005, 0.04))

    def _paint_pelvis(self, tissue: Tissue, myometrium_scatter: float) -> None:
        """Paint fat, bowel with gas, the bladder, the ovaries and the vagina."""
        rng = self.rng
        bowel = generate_texture(tissue.points, 9, rng)
        fascia = generate_texture(tissue.points * to_column([0.3, 1, 0.25]), 2.2, rng)
        fat = myometrium_scatter * rng.uniform(0.9, 2) * np.exp(0.3 * bowel + rng.uniform(0.1, 0.35) * fascia)
        tissue.scatter[:] = fat * (0.5 + 0.5 * tissue.scatter / max(float(tissue.scatter.mean()), 0.1))
        tissue.reflectivity[:] = 0.4 * tissue.reflectivity + 0.5 * compute_surface_weight(bowel + 0.7, 0.25)
        tissue.absorption[:] = 0.005 + rng.uniform(0, 0.15) * compute_occupancy(1.9 - bowel, 0.3)
        # An anteflexed uterus is inclined towards the bladder, and a retroflexed uterus away from it.
        bladder_radius = rng.uniform(3, 18)
        bladder = build_ellipsoid(
            [0, 20 + bladder_radius, rng.normal(24, 10)], [1.4 * bladder_radius, bladder_radius, 1.2 * bladder_radius]
        )
        tissue.paint_shape(bladder, FLUID_SCATTER, reflectivity=1, absorption=-0.004)
        for side in (-1, 1):
            ovary = rng.normal([42 * side, 0, 14], [4, 9, 9])
            tissue.paint_shape(build_ellipsoid(ovary, rng.uniform(8, 14, 3)), rng.uniform(0.15, 0.35), edge_mm=2)
            for _ in range(4):
                follicle = build_ellipsoid(rng.normal(ovary, 4), np.full(3, rng.uniform(1.5, 5)))
                tissue.paint_shape(follicle, FLUID_SCATTER)
        vagina = [
            (*self._bend_point(0, 0, self.external_os_z + 4), 12),
            (*self._bend_point(0, rng.normal(0, 12), self.external_os_z - 35), 7),
        ]
        tissue.paint_shape(build_tube(vagina, x_scale=1.3), rng.uniform(0.3, 0.6), edge_mm=3)

    def _compute_serosa_distance(self, points: np.ndarray) -> np.ndarray:
        """Compute the signed distance to the piriform outer surface, which is widest just below the horns."""
        rng, (x, y, z) = self.rng, points
        widest_z, body_half_width = self.horn_z - 3, self.horn_x + rng.uniform(8, 14)
        body_half_depth, cervix_radius = self.half_endometrium_mm + self.wall_thickness_mm, rng.uniform(12, 15)
        fraction = np.clip((z - self.internal_os_z + 4) / (widest_z - self.internal_os_z + 4), 0, 1)
        fraction = fraction * fraction * (3 - 2 * fraction)
        fundus_height = rng.uniform(12.5, 17)
        half_width = cervix_radius + (body_half_width - cervix_radius) * fraction
        half_depth = 0.9 * cervix_radius + (body_half_depth - 0.9 * cervix_radius) * fraction
        axial_excess = np.maximum((z - widest_z) / fundus_height, (self.external_os_z + 9 - z) / 9).clip(0)
        relative_radius = compute_column_norms(np.stack([x / half_width, y / half_depth, axial_excess]))
        serosa_distance = (relative_radius - 1) * half_depth
        if self.form == "bicornuate":
            cleft_z = widest_z + fundus_height - rng.uniform(0.55, 0.85) * self.indentation_mm + np.hypot(x, 2) - 2
            serosa_distance = np.maximum(serosa_distance, 0.7 * (z - cleft_z))
        return serosa_distance.astype(np.float32)

    def _build_wall(self, points: np.ndarray, serosa_distance: np.ndarray, myometrium_scatter: float) -> Tissue:
        rng, x = self.rng, points[0]
        fibre_coordinates = np.stack([0.3 * points[0], serosa_distance, 0.2 * points[2]]).astype(np.float32)
        fibres = generate_texture(fibre_coordinates, 1.6, rng)
        texture = rng.uniform(0.08, 0.22) * generate_texture(points, 6, rng) + rng.uniform(0.08, 0.22) * fibres
        scatter = myometrium_scatter * np.exp(texture)
        arcuate_veins = compute_occupancy(0.4 - generate_texture(points, 2.2, rng), 1)
        scatter *= 1 - rng.uniform(0, 0.9) * arcuate_veins * compute_surface_weight(serosa_distance + 3, 3.5)
        reflectivity = rng.uniform(0.3, 1) * compute_surface_weight(serosa_distance + 0.5, 1)
        wall = Tissue(points, scatter, reflectivity, np.full_like(x, 0.004))

        cavity_distance, edge_distance, mid_surface_distance = self._compute_cavity_distances(points)
        wall.scatter *= 1 - rng.uniform(0.1, 0.45) * compute_occupancy(cavity_distance - 3, 2.5)  # the junctional zone
        # Before ovulation, the endometrium has hypoechoic layers between three echogenic lines.
        is_trilaminar = self.half_endometrium_mm > 2.5 and rng.random() < 0.4
        endometrium_scatter = myometrium_scatter * (rng.uniform(0.6, 1.2) if is_trilaminar else rng.uniform(1.45, 3))
        wall.scatter += compute_occupancy(cavity_distance, 1) * (endometrium_scatter - wall.scatter)
        central_line = compute_surface_weight(mid_surface_distance, 1) * compute_occupancy(edge_distance + 0.5, 1)
        echogenic_lines = central_line + is_trilaminar * compute_surface_weight(cavity_distance, 1.1)
        wall.scatter += rng.uniform(0.6, 1.5) * myometrium_scatter * echogenic_lines
        wall.reflectivity += rng.uniform(0.3, 1.5) * myometrium_scatter * echogenic_lines

        canal = [
            (0, 0, self.internal_os_z - 2, 0.9),
            (0, 0, (self.internal_os_z + self.external_os_z) / 2, 2.2),
            (0, 0, self.external_os_z + 1.5, 1),
        ]
        cervical_canal = build_tube(canal, x_scale=1.7)
        wall.paint_shape(cervical_canal, rng.uniform(0.4, 1.6) * myometrium_scatter, reflectivity=0.6, edge_mm=1)
        return wall
