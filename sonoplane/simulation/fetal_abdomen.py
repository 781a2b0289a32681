"""A simulated fetal trunk. Its axes are x left, y posterior and z superior, and z = 0 is the AM plane."""

import numpy as np

from sonoplane.biometry.growth.intergrowth import compute_median_mm
from sonoplane.core.geometry import Plane
from sonoplane.simulation.noise import generate_texture
from sonoplane.simulation.organ import SimulatedOrgan, check_parameter_range
from sonoplane.simulation.shapes import build_ellipsoid, build_tube, compute_occupancy, compute_surface_weight
from sonoplane.simulation.tissue import FLUID_SCATTER, Tissue

SKIN_RADIUS_MM = 27.0  # at the AM plane
_PROFILE_Z_MM = [-75, -62, -45, -25, -8, 0, 8, 18, 35, 52, 66]
_PROFILE_RELATIVE_RADII = [0.1, 0.66, 0.84, 0.97, 1.01, 1, 0.975, 0.92, 0.83, 0.8, 0.4]  # at `_PROFILE_Z_MM`


class FetalAbdomen(SimulatedOrgan):
    """A fetal trunk. The AM plane is orthogonal to it at the portal sinus, independently of the other landmarks.

    Args:
        rng: The source of every random value.
        weeks: The gestational age, from 16 to 36; sampled if None.
    """

    radius_mm = 32.0

    def __init__(self, rng: np.random.Generator, weeks: float | None = None) -> None:
        check_parameter_range("weeks", weeks, 16, 36)
        self.rng = rng
        self.weeks = rng.uniform(16, 36) if weeks is None else weeks
        self.scale_factor = compute_median_mm("AC", self.weeks) * rng.normal(1, 0.045) / (2 * np.pi * SKIN_RADIUS_MM)
        aspect = rng.normal(1, 0.03)
        self.axis_scales = self.scale_factor * np.array([aspect, 1 / aspect, rng.normal(1, 0.05)])
        self.curvature = np.array([rng.normal(0, 0.002), -rng.uniform(0.001, 0.007)])  # along x and y, in 1/mm
        self.vertebra_spacing_mm = rng.uniform(4.8, 5.8)
        self.viscera_offset_mm = rng.normal(0, 1.3)  # the z offset of the thorax and kidneys from the portal sinus
        self.landmarks = {
            "umbilical_vein": np.array([rng.normal(-0.5, 0.8), rng.normal(-5, 1.1), 0]),
            "centrum": np.array([0, rng.normal(16.5, 0.5), rng.uniform(-0.5, 0.5) * self.vertebra_spacing_mm]),
            "gallbladder_neck": rng.normal([-9, -5, -5], [1.1, 1.2, 1.0]),
        }
        self.planes = {"AM": Plane.from_vectors(self.center, [0, 0, 1], [0, 1, 0])}

    def compute_calipers(self) -> dict[str, np.ndarray]:
        """Compute AC, TAD and APAD on the skin."""
        angles = np.linspace(0, 2 * np.pi, 181)
        contour = SKIN_RADIUS_MM * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
        return {"AC": contour, "TAD": contour[[90, 0]], "APAD": contour[[135, 45]]}

    def paint_tissue(self, tissue: Tissue) -> None:
        """Paint the limbs, the umbilical cord and the trunk."""
        tissue.scatter *= self.rng.uniform(0.4, 0.8)  # the liver is about as echogenic as the uterine wall
        self._paint_limbs(tissue)
        x, y, z = tissue.points
        deflection = np.maximum(np.abs(z) - 6, 0) ** 2 / 2  # the landmarks lie in the straight segment
        x, y = x - np.float32(self.curvature[0]) * deflection, y - np.float32(self.curvature[1]) * deflection
        skin_radius = SKIN_RADIUS_MM * np.interp(z, _PROFILE_Z_MM, _PROFILE_RELATIVE_RADII).astype(np.float32)
        skin_distance = np.hypot(x, y) - skin_radius
        indices = np.flatnonzero(skin_distance < 0.6)
        trunk = self._build_trunk(np.stack([x[indices], y[indices], z[indices]]), skin_distance[indices])
        tissue.blend_tissue(indices, trunk, compute_occupancy(skin_distance[indices]))

    def _paint_limbs(self, tissue: Tissue) -> None:
        """Paint the arms, thighs and cord against the trunk, which their bones shadow."""
        rng = self.rng
        for start_z, end_z in ((45, 12), (45, 12), (-55, -18), (-55, -18)):
            angles = rng.normal(-np.pi / 2, 0.9) + np.array([0, rng.normal(0, 0.5)])
            radii = np.array([32, rng.uniform(36, 48)])
            heights = rng.normal([start_z, end_z], 9)
            endpoints = np.column_stack([radii * np.cos(angles), radii * np.sin(angles), heights])
            limb, bone = (build_tube([(*point, radius) for point in endpoints]) for radius in (7.5, 1.6))
            tissue.paint_shape(limb, rng.uniform(0.2, 0.45), reflectivity=1.2)
            tissue.paint_shape(bone, 1.3, reflectivity=1.5, absorption=rng.uniform(0.1, 0.4))
        cord = np.cumsum([(0, -27, -27), *rng.normal([0, -4, 9], 8, (3, 3))], axis=0)
        tissue.paint_shape(build_tube([(*point, 4) for point in cord]), 0.1, reflectivity=1)

    def _build_trunk(self, points: np.ndarray, skin_distance: np.ndarray) -> Tissue:
        rng, (x, y, z) = self.rng, points
        liver_scatter, interface_echo = rng.uniform(0.25, 0.5), rng.uniform(0.4, 1.0)
        texture = np.exp(0.2 * generate_texture(points, 2.2, rng) + 0.12 * generate_texture(points, 7, rng))
        trunk = Tissue(points, liver_scatter * texture, np.zeros_like(x), np.full_like(x, 0.003))

        diaphragm = z - self.viscera_offset_mm - rng.uniform(18, 23) + 0.017 * (x * x + (y + 4) ** 2)
        thorax = compute_occupancy(-diaphragm, 1.5)
        trunk.scatter *= 1 + rng.uniform(0.2, 0.8) * thorax - 0.6 * compute_surface_weight(diaphragm, 1.2)
        trunk.reflectivity += 0.4 * interface_echo * compute_surface_weight(diaphragm + 1)
        below_liver = compute_occupancy(z - rng.normal(-9, 1.5) - 0.33 * x - 0.2 * y, 2.5)
        bowel_contrast = rng.uniform(1.1, 1.7) * np.exp(0.4 * generate_texture(points, 3.5, rng))
        trunk.scatter *= 1 + below_liver * (bowel_contrast - 1)
        self._paint_viscera(trunk, liver_scatter, interface_echo)
        self._paint_vessels(trunk, interface_echo)

        wall = compute_occupancy(-skin_distance - rng.uniform(2.6, 3.8), 0.8)
        trunk.scatter += wall * (rng.uniform(0.6, 1) * liver_scatter * texture - trunk.scatter)
        trunk.scatter += rng.uniform(0.05, 0.4) * compute_occupancy(-skin_distance - rng.uniform(1, 1.8))
        wall_interfaces = 1.3 * compute_surface_weight(skin_distance + 0.6)
        wall_interfaces += 0.4 * compute_surface_weight(skin_distance + 3.4)
        trunk.reflectivity = trunk.reflectivity * (1 - wall) + interface_echo * wall_interfaces
        self._paint_skeleton(trunk, skin_distance)
        return trunk

    def _paint_viscera(self, trunk: Tissue, liver_scatter: float, interface_echo: float) -> None:
        rng, offset = self.rng, np.array([0, 0, self.viscera_offset_mm])
        heart = rng.normal([4, -7, 27], 1) + offset
        trunk.paint_shape(build_ellipsoid(heart, [11, 12, 9]), 0.8 * liver_scatter, reflectivity=0.7 * interface_echo)
        for chamber in ([4.5, -2, -1], [-1.5, -6, -1], [1, 6, 2], [-5.5, 2, 1]):
            trunk.paint_shape(build_ellipsoid(heart + chamber, [3.2, 4, 5]), 3 * FLUID_SCATTER, 0.3 * interface_echo)
        for side in (-1, 1):
            kidney = rng.normal([11.5 * side, 12.5, -21 + side], 0.9) + offset
            renal_cortex = build_ellipsoid(kidney, [6.5, 6, 11])
            trunk.paint_shape(renal_cortex, rng.uniform(0.55, 0.95) * liver_scatter, 0.7 * interface_echo)
            renal_pelvis = build_ellipsoid(kidney - [1.5 * side, 1, 0], rng.uniform(1, 2.2) * np.array([1, 1, 2]))
            trunk.paint_shape(renal_pelvis, FLUID_SCATTER, interface_echo)
            adrenal = np.array([8.5 * side, 12, kidney[2] + 15])
            trunk.paint_shape(build_ellipsoid(adrenal, [2.4, 5.5, 5]), 0.45 * liver_scatter, 0.3 * interface_echo)
            trunk.paint_shape(build_ellipsoid(adrenal, [0.6, 3.5, 3]), 1.5 * liver_scatter)
        bladder = build_ellipsoid([0, -7, -46], rng.uniform(3, 9) * np.array([1, 1, 1.2]))
        trunk.paint_shape(bladder, FLUID_SCATTER, reflectivity=0.7 * interface_echo)

        stomach_scale, stomach_offset = rng.uniform(0.6, 1.25), rng.normal(0, 1.2, 3)
        nodes = np.array([(12, 5, 3.5, 4.6), (13, -1, -0.5, 5.2), (9, -8, -5, 3.2)]) * [1, 1, 1, stomach_scale]
        stomach = build_tube(nodes + np.append(stomach_offset, 0))
        trunk.paint_shape(stomach, rng.uniform(1, 4) * FLUID_SCATTER, 0.6 * interface_echo, absorption=-0.006)
        neck = self.landmarks["gallbladder_neck"]
        gallbladder_axis, gallbladder_radius = rng.normal([-4.5, -13, -4], 1.6), rng.uniform(1.7, 3.2)
        gallbladder = [
            (*neck, 1.2),
            (*(neck + 0.5 * gallbladder_axis), 0.85 * gallbladder_radius),
            (*(neck + gallbladder_axis), gallbladder_radius),
        ]
        trunk.paint_shape(build_tube(gallbladder), 2 * FLUID_SCATTER, reflectivity=0.7 * interface_echo)

    def _paint_vessels(self, trunk: Tissue, interface_echo: float) -> None:
        rng, sinus, blood_scatter = self.rng, self.landmarks["umbilical_vein"], self.rng.uniform(1, 3) * FLUID_SCATTER
        aorta = build_tube([(2.5, 10, -55, 1.4), (2.5, 11.3, 0, 1.8), (4, 11, 42, 2)])
        trunk.paint_shape(aorta, blood_scatter, reflectivity=interface_echo)
        vena_cava = build_tube([(-4, 10, -50, 1.2), (-5.5, 8, 0, 1.6), (-4, 1, 22, 2)])
        trunk.paint_shape(vena_cava, blood_scatter, reflectivity=0.4 * interface_echo)
        for endpoint in ((-16, -4, 6), (-4, -13, 7), (9, -10, 9)):  # hepatic veins
            trunk.paint_shape(build_tube([(-3, 1, 16, 1.3), (*rng.normal(endpoint, 2), 0.6)]), 2 * blood_scatter)
        vein_radius = rng.uniform(1.7, 2.4)
        vein = [(0, -27, -27), (0, -20, rng.normal(-13, 1.5)), sinus + rng.normal([0, -8, -1.2], 0.5), sinus]
        portal = [sinus + rng.normal(offset, 0.5) for offset in ([-4, 4.5, 0], [-12, 6, 0.3])]
        nodes = [*((*point, vein_radius) for point in vein), (*portal[0], 0.85 * vein_radius), (*portal[1], 0.8)]
        trunk.paint_shape(build_tube(nodes), blood_scatter, reflectivity=0.4 * interface_echo)
        ductus_venosus = build_tube([(*(sinus + np.array([0, 2, 1.5])), 0.7), (-3, 2, 14, 0.9)])
        trunk.paint_shape(ductus_venosus, blood_scatter)

    def _paint_skeleton(self, trunk: Tissue, skin_distance: np.ndarray) -> None:
        """Paint three ossification centres per vertebra, and ribs that descend anteriorly."""
        rng, (x, y, z), (_, centrum_y, centrum_z) = self.rng, trunk.points, self.landmarks["centrum"]

        def compute_vertebra_offset(height: np.ndarray) -> np.ndarray:
            spacing_mm = self.vertebra_spacing_mm
            return (height - float(centrum_z) + spacing_mm / 2) % spacing_mm - spacing_mm / 2

        # The spine keeps its depth under the skin where the trunk narrows.
        spine_y = y - float(centrum_y) - (np.hypot(x, y) - skin_distance - SKIN_RADIUS_MM)
        spine_z = compute_vertebra_offset(z)
        body_distance = np.sqrt((x / 2.9) ** 2 + (spine_y / 2.1) ** 2 + (spine_z / 1.7) ** 2) - 1
        arch_distance = (
            np.sqrt(((np.abs(x) - 3.3) / 1.3) ** 2 + ((spine_y - 5.2) / 1.9) ** 2 + (spine_z / 1.6) ** 2) - 1
        )
        trunk.scatter *= 1 - 0.75 * compute_occupancy(np.hypot(x, spine_y - 3) - 4.2, 1.5)

        rib_z = z + rng.uniform(0.05, 0.25) * (20 - y)
        rib_end_y = np.interp(rib_z - self.viscera_offset_mm, [-12, -10, -3, 6, 46, 50], [40, 12, -4, -17, -13, 40])
        ribs = compute_occupancy(np.hypot(compute_vertebra_offset(rib_z) / 1.3, (skin_distance + 2.7) / 0.85) - 1, 0.6)
        ribs *= compute_occupancy(rib_end_y.astype(np.float32) - y, 2) * compute_occupancy(6 - np.abs(x), 1)
        spine = np.maximum(compute_occupancy(body_distance, 0.4), compute_occupancy(arch_distance, 0.5))
        trunk.scatter += rng.uniform(1, 2.2) * spine + rng.uniform(0.2, 0.7) * ribs
        trunk.reflectivity += rng.uniform(1.5, 3.5) * (ribs + 0.5 * spine)
        trunk.absorption += rng.uniform(0.5, 1.4) * (0.6 * spine + 0.3 * ribs) / self.scale_factor**0.5
