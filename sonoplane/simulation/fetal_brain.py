"""A simulated fetal head. Its axes are x left, y posterior and z superior, and z = 0 is the transthalamic plane."""

import numpy as np

from sonoplane.biometry.growth.intergrowth import compute_median_mm
from sonoplane.core.geometry import Plane, build_affine, build_rotation
from sonoplane.simulation.organ import SimulatedOrgan, check_parameter_range
from sonoplane.simulation.shapes import (
    Shape,
    build_ellipsoid,
    build_tube,
    build_union,
    compute_column_norms,
    compute_occupancy,
    compute_surface_weight,
    transform_point_columns,
)
from sonoplane.simulation.tissue import FLUID_SCATTER, Tissue

REFERENCE_HC_MM = 205.0
PARENCHYMA_SCATTER = 0.085


class FetalBrain(SimulatedOrgan):
    """A fetal head. Arguments that are None are sampled, with a probability of about 0.2 for each abnormality.

    Args:
        rng: The source of every random value.
        weeks: The gestational age, from 16 to 36.
        atrium_mm: The width of the atrium of the lateral ventricle, from 2 to 25.
        cerebellum_factor: The transcerebellar diameter relative to the median for the age, from 0.5 to 1.2.
    """

    center = np.array([0.0, 0.0, 3.0])
    radius_mm = 37.0
    weeks: float

    def __init__(
        self,
        rng: np.random.Generator,
        weeks: float | None = None,
        atrium_mm: float | None = None,
        cerebellum_factor: float | None = None,
    ) -> None:
        check_parameter_range("weeks", weeks, 16, 36)
        check_parameter_range("atrium_mm", atrium_mm, 2, 25)
        check_parameter_range("cerebellum_factor", cerebellum_factor, 0.5, 1.2)
        self.rng = rng
        self.weeks = rng.uniform(16, 36) if weeks is None else weeks
        self.scale_factor = scale_factor = compute_median_mm("HC", self.weeks) * rng.normal(1, 0.03) / REFERENCE_HC_MM
        aspect = rng.normal(1, 0.025)
        self.axis_scales = scale_factor * np.array([aspect, 1 / aspect, rng.normal(1, 0.04)])
        if atrium_mm is None:
            is_dilated = rng.random() < 0.2 and scale_factor > 0.7
            atrium_mm = rng.uniform(10, min(20, 15 * scale_factor)) if is_dilated else rng.uniform(4, 8)
        if cerebellum_factor is None:
            cerebellum_factor = rng.uniform(0.65, 0.85) if rng.random() < 0.2 else rng.normal(1, 0.04)

        self.skull_radii = np.array([28.0, 37.0, 31.0]) * rng.normal(1, 0.012, 3)
        self.taper = rng.uniform(0.03, 0.13)  # the forehead is narrower than the occiput
        # The tilt of the vault relative to the brain varies between fetuses, so it predicts the planes poorly.
        skull_tilt = build_rotation([rng.normal(-0.16, 0.1), 0, 0])
        self.skull_pose = build_affine(skull_tilt, self._jitter_point([0, 0, -2.3], 0.9))
        self.bone_thickness_mm = rng.uniform(1.2, 2.0) / scale_factor**0.5
        self.landmarks = {
            "genu": self._jitter_point([0, -18.8, -0.1], 0.45),
            "splenium": self._jitter_point([0, 7.55, 4.85], 0.5),
            "vermis": self._jitter_point([0, 22.1, -7.85], 0.55),
        }
        self.atrium = np.append(self._jitter_point([11.5, 15, 4.9], 0.55), atrium_mm / 2 / self.axis_scales[0])
        self.atrium[0] += 0.35 * max(0, self.atrium[3] - 3)
        half_tcd = cerebellum_factor * compute_median_mm("TCD", self.weeks) / 2 / self.axis_scales[0]
        vermis = self.landmarks["vermis"] - [0, 0, 0.8]
        lobe_center = vermis + np.array([0.52 * half_tcd, 0, 0])
        self.cerebellar_lobe = build_ellipsoid(lobe_center, half_tcd * np.array([0.48, 0.46, 0.45]))
        self.vermis = build_ellipsoid(self.landmarks["vermis"], half_tcd * np.array([0.2, 0.36, 0.42]))
        thalamus_center = self._jitter_point([4.1, 0.5, -2.2], 0.3)
        self.thalamus = build_ellipsoid(thalamus_center, np.array([5, 8.5, 6]) * rng.normal(1, 0.06))

        cavum = self.landmarks["genu"] + [0, 3.8, 0.1]  # the three axial planes intersect near this point
        self.planes = {
            "TT": self._build_axial_plane(cavum, cavum + np.array([0, 30, rng.normal(0, 0.3)])),
            "TV": self._build_axial_plane(cavum, self.atrium[:3]),
            "TC": self._build_axial_plane(cavum + np.array([0, 0, 0.3]), vermis),
            "MSP": Plane.from_vectors(self.center, [1, 0, 0], [0, 0.991, 0.131]),
        }

    def _jitter_point(self, point: list[float], std_mm: float) -> np.ndarray:
        """Add Gaussian noise to `point`. A point on the midline stays on the midline."""
        return point + self.rng.normal(0, std_mm, 3) * [point[0] != 0, 1, 1]

    def _build_axial_plane(self, anterior: np.ndarray, posterior: np.ndarray) -> Plane:
        direction = (posterior - anterior) * [0, 1, 1]
        return Plane.from_vectors(anterior, np.cross([1, 0, 0], direction), direction).center_on(self.center)

    def _compute_skull_distance(self, points: np.ndarray) -> np.ndarray:
        """Compute the signed distance to the outer surface of the vault."""
        x, y, z = transform_point_columns(self.skull_pose, points)
        narrowed = np.stack(
            [x / np.clip(1 + self.taper * y / 37, 0.7, 1.3), y, z * np.where(z < 0, 0.92, 1).astype(np.float32)]
        )
        return build_ellipsoid([0, 0, 0], self.skull_radii).compute_distance(narrowed)

    def compute_calipers(self) -> dict[str, np.ndarray]:
        """Compute HC, BPD and OFD on the outer skull, and the intracranial lengths."""
        tt, tc = self.planes["TT"], self.planes["TC"]
        head = Shape(self._compute_skull_distance, -self.skull_radii, self.skull_radii)
        angles = np.linspace(0, 2 * np.pi, 181)[:, None]
        directions = np.cos(angles) * tt.x_axis + np.sin(angles) * tt.y_axis
        contour = np.array([head.cast_ray(tt.center, direction) for direction in directions])
        posterior_vermis = self.vermis.cast_ray(tc.project_points(self.landmarks["vermis"]), tc.x_axis)
        atrium_offset = np.array([self.atrium[3], 0, 0])
        return {
            "HC": contour,
            "BPD": _compute_transverse_endpoints(contour),
            "OFD": contour[[90, 0]],
            "Vp": np.array([self.atrium[:3] - atrium_offset, self.atrium[:3] + atrium_offset]),
            "FTD": _compute_transverse_endpoints(self.thalamus.sample_section(tc, 16)),
            "TCD": _compute_transverse_endpoints(
                self.cerebellar_lobe.sample_section(tc.center_on(self.landmarks["vermis"]), 20)
            ),
            "CM": np.array([posterior_vermis, head.cast_ray(posterior_vermis, tc.x_axis, -self.bone_thickness_mm)]),
        }

    def paint_tissue(self, tissue: Tissue) -> None:
        """Paint the face, neck, scalp, brain and skull."""
        rng, (x, y, z) = self.rng, tissue.points
        self._paint_face_and_neck(tissue)
        skull_distance = self._compute_skull_distance(tissue.points)
        # The skull base descends from the orbital roofs to the posterior fossa.
        height_offsets = rng.normal(0, [2.5, 2.5, 1, 1, 1, 1, 1.5, 1.5])
        base_heights = np.array([-20, -20, -15, -13, -14, -20, -25, -23]) + height_offsets
        base_distance = np.interp(y, [-36, -24, -14, -6, 4, 12, 24, 36], base_heights).astype(np.float32) - z
        petrous_ridges = 4 * np.exp(-((y - 6 - 0.55 * np.abs(x)) ** 2) / 14) * compute_occupancy(6 - np.abs(x), 4)
        base_distance += petrous_ridges
        lateral_rise = rng.uniform(0, 0.025) * x**2 * compute_occupancy(14 - y, 10)
        base_distance += lateral_rise + 1.2 * np.cos(0.3 * x) * np.sin(0.25 * y + 1)
        scalp = compute_occupancy(skull_distance - rng.uniform(1.5, 3)) * (base_distance < 8)
        tissue.scatter += scalp * (rng.uniform(0.3, 0.6) - tissue.scatter)
        tissue.reflectivity *= 1 - scalp

        indices = np.flatnonzero((skull_distance < -self.bone_thickness_mm / 2) & (base_distance < 0))
        mirrored_points = np.stack([np.abs(x[indices]), y[indices], z[indices]])
        brain = self._build_hemisphere(mirrored_points, skull_distance[indices] + self.bone_thickness_mm)
        tissue.scatter[indices], tissue.reflectivity[indices] = brain.scatter, brain.reflectivity
        # In the lower posterior fossa, the petrous bones shadow the tissue between them.
        tissue.absorption[indices] = 0.002 + rng.uniform(0, 0.12) * compute_occupancy(z[indices] + 15, 4)

        self._paint_skull(tissue, skull_distance, base_distance)

    def _paint_skull(self, tissue: Tissue, skull_distance: np.ndarray, base_distance: np.ndarray) -> None:
        rng, (x, y, z) = self.rng, tissue.points
        sutures = 1 - 0.85 * np.exp(-(x**2) / (rng.uniform(2, 10) + 50 * np.exp(-((y + 14) ** 2) / 60) * (z > 0)))
        vault_distance = np.abs(skull_distance + 0.4 + self.bone_thickness_mm / 2) - self.bone_thickness_mm / 2
        vault = compute_occupancy(vault_distance, 0.5) * compute_occupancy(base_distance - 3, 4) * sutures
        base_pattern = 0.3 + np.sin(0.33 * np.abs(x) - rng.uniform(0, 2)) * np.sin(0.36 * y + rng.uniform(0, 2))
        base = compute_occupancy(np.abs(base_distance - 1.6) - 1.6, 1) * (skull_distance < -1)
        base = base * np.clip(base_pattern, 0, 1) * compute_occupancy(5 - np.hypot(x, y - 16), 2)
        tissue.scatter += rng.uniform(0.4, 1.1) * vault + rng.uniform(0.7, 1.6) * base
        tissue.reflectivity += rng.uniform(2.5, 5) * vault
        ossification = rng.uniform(0.6, 1.4) * self.scale_factor**0.5
        tissue.absorption += ossification * (0.15 * vault + rng.uniform(0.1, 0.6) * base) / self.scale_factor

    def _paint_face_and_neck(self, tissue: Tissue) -> None:
        rng, neck_offset = self.rng, self.rng.normal(0, 8, 2)
        tissue.paint_shape(build_ellipsoid([0, -11, -29], [20, 21, 24]), rng.uniform(0.08, 0.35), reflectivity=1)
        neck = build_tube([(0, 11, -18, 19), (neck_offset[0], 16 + neck_offset[1], -60, 21)])
        tissue.paint_shape(neck, rng.uniform(0.05, 0.3), reflectivity=0.8)
        for side in (-1, 1):
            tissue.paint_shape(build_ellipsoid([11 * side, -22, -28], [5.5, 6, 5.5]), FLUID_SCATTER, reflectivity=1.5)
            tissue.paint_shape(build_tube([(2 * side, -21, -45, 1.6), (14 * side, -2, -36, 1.6)]), 1.2)
        for vertebra_index in range(5):
            vertebra_center = [0.1 * vertebra_index * neck_offset[0], 13 + vertebra_index, -30 - 5 * vertebra_index]
            tissue.paint_shape(build_ellipsoid(vertebra_center, [4, 3, 1.6]), 0.7)
        # The facial bones and the skull base shadow the tissue behind them.
        bone_distance = build_ellipsoid([0, 0, -23], [24, 30, 9]).compute_distance(tissue.points)
        tissue.absorption += rng.uniform(0.005, 0.08) * compute_occupancy(bone_distance, 4)

    def _build_hemisphere(self, points: np.ndarray, bone_distance: np.ndarray) -> Tissue:
        """Build the hemisphere x >= 0. The caller mirrors `points` to obtain the other hemisphere."""
        rng, (x, y, z) = self.rng, points
        vermis = self.landmarks["vermis"]
        parenchyma_scatter, interface_echo = PARENCHYMA_SCATTER * rng.uniform(0.7, 1.5), rng.uniform(0.6, 1.5)
        brain = Tissue(points, np.full_like(x, parenchyma_scatter), np.zeros_like(x), np.zeros_like(x))

        gyri = max(0.0, self.weeks - 22) / 14 * np.sin(0.55 * y + rng.uniform(0, 6)) * np.sin(0.6 * z + 0.4 * x)
        insula = rng.uniform(4, 7) * np.exp(-(((y + 7) / 8) ** 4) - ((z - 1) / 8) ** 2)
        cortex_distance = bone_distance + rng.uniform(1, 2.8) + insula + 1.5 * gyri
        brain.scatter *= 0.3 + 0.7 * compute_occupancy(cortex_distance)
        brain.reflectivity += 0.7 * interface_echo * compute_surface_weight(cortex_distance, 0.7)

        tentorium = z - (vermis[2] + 8 - 0.5 * x - 0.25 * np.maximum(y - 18, 0))
        fossa = compute_occupancy(tentorium) * compute_occupancy(13 - y + 0.1 * x, 2)
        brain.scatter += fossa * (2 * FLUID_SCATTER - brain.scatter)
        tentorium_echo = 0.7 * interface_echo * compute_surface_weight(tentorium, 0.8) * compute_occupancy(12 - y, 3)
        brain.reflectivity = brain.reflectivity * (1 - fossa) + tentorium_echo
        falx = compute_surface_weight(x - np.clip(gyri, 0, 1), 0.8) * (1 - fossa)
        falx = falx * compute_occupancy(bone_distance + rng.uniform(0, 12), 12)
        brain.reflectivity += rng.uniform(0.3, 1.1) * falx * (1 + 0.4 * np.sin(0.2 * y + rng.uniform(0, 6)))

        deep_brain = build_ellipsoid([0, 2, -8], [17, 17, 8])
        brain.paint_shape(deep_brain, rng.uniform(1, 3.5) * parenchyma_scatter, edge_mm=5)
        cisterns = build_tube([(7.5, 6, -8, 2.2), (8, 10, -4, 2), (3, 12, -1, 1.8)])
        brain.paint_shape(cisterns, 0.6 * interface_echo, edge_mm=2)
        basal_ganglia = build_ellipsoid([11, -8, -1], [4, 8, 6])
        brain.paint_shape(basal_ganglia, 1.7 * parenchyma_scatter, edge_mm=3)
        brainstem = build_tube([(2.5, 5, -6, 4), (1.5, 10, -13, 4.5), (0, 15, -24, 3.5)])
        brain.paint_shape(brainstem, parenchyma_scatter, reflectivity=0.5 * interface_echo)
        brain.paint_shape(self.thalamus, rng.uniform(0.8, 1.6) * parenchyma_scatter, reflectivity=0.45 * interface_echo)
        third_ventricle = compute_occupancy(compute_column_norms(points[1:] - [[0], [-3]]) - 9, 3)
        brain.reflectivity += 0.9 * interface_echo * compute_surface_weight(x, 0.8) * third_ventricle
        brain.paint_shape(self.cerebellar_lobe, rng.uniform(1.2, 2.2) * parenchyma_scatter, reflectivity=interface_echo)
        brain.paint_shape(self.vermis, rng.uniform(0.3, 0.55), edge_mm=1.2)

        self._paint_ventricles(brain, interface_echo)
        self._paint_midline_structures(brain, parenchyma_scatter, interface_echo)
        return brain

    def _paint_ventricles(self, brain: Tissue, interface_echo: float) -> None:
        rng, genu = self.rng, self.landmarks["genu"]
        atrium_x, atrium_y, atrium_z, atrium_radius = self.atrium
        dilation = max(0.0, atrium_radius - 2.5)
        frontal_horn = (5.5 + 0.4 * dilation, genu[1] - 3, genu[2] + 0.5, 1.1 + 0.45 * dilation)
        body = [
            frontal_horn,
            (4.5 + 0.6 * dilation, -12, 4, 1.3 + 0.5 * dilation),
            (8 + 0.5 * dilation, 1, 9.5, 0.75 * atrium_radius),
        ]
        atrium = [
            (atrium_x, atrium_y - 3, atrium_z + 0.3, atrium_radius),
            (atrium_x, atrium_y + 3, atrium_z + 0.3, atrium_radius),
            (atrium_x - 2.5, 27, atrium_z + 1, 0.55 * atrium_radius),
        ]
        temporal_horn = build_tube(
            [(atrium_x + 1, atrium_y - 3, atrium_z - 2, 0.7 * atrium_radius), (15, 2, -7, 0.9 + 0.3 * dilation)]
        )
        ventricle = build_union(build_tube(body + atrium), temporal_horn)
        brain.paint_shape(ventricle, FLUID_SCATTER, reflectivity=0.9 * interface_echo)
        glomus_radius = min(0.92 * atrium_radius, rng.uniform(2.4, 3.2) / self.scale_factor**0.5)
        choroid = [
            (6.5, -4, 7, 0.4 * glomus_radius),
            (9.5, 4, 8, 0.8 * glomus_radius),
            (atrium_x + atrium_radius - glomus_radius, atrium_y - 3, atrium_z, glomus_radius),
        ]
        brain.paint_shape(build_tube(choroid), rng.uniform(0.45, 0.9), edge_mm=1)

    def _paint_midline_structures(self, brain: Tissue, parenchyma_scatter: float, interface_echo: float) -> None:
        rng, genu, splenium = self.rng, self.landmarks["genu"], self.landmarks["splenium"]
        arch = [genu, genu + np.array([0, 2.5, 5.5]), genu + np.array([0, 11, 9]), splenium + np.array([0, -6, 3.5])]
        corpus_callosum = build_tube([(*point, 1.2) for point in (*arch, splenium)], x_scale=3.5)
        brain.paint_shape(corpus_callosum, 0.6 * parenchyma_scatter, 0.5 * interface_echo)
        cavum = [(0, genu[1] + 4.2, genu[2] + 0.8, 2.6), (0, genu[1] + 9, genu[2] + 4.6, 2.7), (0, 0, 5.8, 1.1)]
        brain.paint_shape(
            build_tube(cavum, x_scale=rng.uniform(0.7, 1.05)), FLUID_SCATTER, reflectivity=0.8 * interface_echo
        )
        callosal_sulcus = build_ellipsoid(genu - np.array([0, 1.2, 0]), [1, 1, 2.5])
        brain.paint_shape(callosal_sulcus, 0.6 * interface_echo)


def _compute_transverse_endpoints(points: np.ndarray) -> np.ndarray:
    """Return the most lateral of `points` and its mirror image, shape (2, 3)."""
    lateral_point = points[np.argmax(points[:, 0])]
    return np.array([lateral_point * [-1, 1, 1], lateral_point])
