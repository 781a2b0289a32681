"""The B-mode image formation model: from tissue properties to intensities along the beams."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from sonoplane.simulation.noise import generate_smooth_noise
from sonoplane.simulation.probe import BEAM_GRID_SHAPE, Probe
from sonoplane.simulation.tissue import Tissue


@dataclass(frozen=True)
class Appearance:
    """Factors on the randomly sampled scanner settings."""

    blur: float = 1.0
    noise: float = 1.0
    contrast: float = 1.0
    shadows: float = 1.0
    is_inverted: bool = False  # fluid is white, as in a scanner's inversion mode


# The shipped models were trained on "usual". Each factor of "poor" moves its setting out of the training range.
APPEARANCES = {
    "usual": Appearance(),
    "poor": Appearance(blur=2.0, noise=3.6, contrast=0.24, shadows=3.0),
    "inverted": Appearance(is_inverted=True),
}


def simulate_intensities(tissue: Tissue, probe: Probe, appearance: Appearance, rng: np.random.Generator) -> np.ndarray:
    """Simulate log-compressed intensities from 0 to 255, as a float32 array of `BEAM_GRID_SHAPE`."""
    scatter, reflectivity, absorption = (
        values.reshape(BEAM_GRID_SHAPE) for values in (tissue.scatter, tissue.reflectivity, tissue.absorption)
    )
    amplitude = scatter * np.exp(0.22 * generate_smooth_noise(rng, BEAM_GRID_SHAPE, (22, 30, 60)))
    amplitude += reflectivity * (0.05 + _compute_incidence(reflectivity, probe) ** rng.uniform(1, 2.2))
    amplitude *= np.exp(0.22 * generate_smooth_noise(rng, BEAM_GRID_SHAPE, (9, 12, 10)))

    attenuation = np.cumsum(absorption, axis=2) * (probe.sample_spacing_mm * appearance.shadows)
    attenuation = ndimage.gaussian_filter(attenuation, (1.5, 1.5, 0))
    median_attenuation = np.median(attenuation[::4, ::4], axis=(0, 1))  # time gain compensation restores most of it
    amplitude *= np.exp(rng.uniform(0.45, 0.9) * median_attenuation - attenuation)

    # Reverberation between the probe and the proximal bone obscures the tissue behind that bone.
    bone_echoes = reflectivity * (absorption > 0.02) * np.exp(-attenuation)
    reverberation = ndimage.uniform_filter(bone_echoes, (9, 9, 35), origin=(0, 0, 17))
    depth_weights = np.linspace(1.6, 0, BEAM_GRID_SHAPE[2], dtype=np.float32) ** 2
    amplitude += rng.uniform(0.15, 0.7) * reverberation * depth_weights

    psf_sigmas = np.array([rng.uniform(0.8, 1.4), rng.uniform(0.7, 1.4), rng.uniform(0.4, 0.7)])
    psf_sigmas *= appearance.blur * probe.blur
    noise_power = (appearance.noise * rng.uniform(0.01, 0.035)) ** 2
    power = ndimage.gaussian_filter(amplitude**2, psf_sigmas, truncate=2.5) + noise_power
    speckle = rng.standard_exponential(BEAM_GRID_SHAPE, np.float32)
    speckle = ndimage.gaussian_filter(speckle, psf_sigmas * rng.uniform(0.4, 0.8))
    compression_knee = appearance.contrast * rng.uniform(0.15, 0.6)
    saturation_level = np.log1p(rng.uniform(2.5, 5) / compression_knee)
    compressed = np.log1p(np.sqrt(power * speckle) / compression_knee) / saturation_level
    intensities = 255 * np.minimum(compressed, 1).astype(np.float32)
    return intensities.max() - intensities if appearance.is_inverted else intensities


def _compute_incidence(reflectivity: np.ndarray, probe: Probe) -> np.ndarray:
    """Compute the squared cosine between the beam and the normal of nearby interfaces."""
    mid_depth_mm = (probe.near_mm + probe.far_mm) / 2
    spacings_mm = (
        2 * mid_depth_mm * probe.sweep_rad / BEAM_GRID_SHAPE[0],
        2 * mid_depth_mm * probe.fan_rad / BEAM_GRID_SHAPE[1],
        probe.sample_spacing_mm,
    )
    elevational, lateral, axial = (gradient**2 for gradient in np.gradient(reflectivity, *map(float, spacings_mm)))
    total = ndimage.uniform_filter(elevational + lateral + axial, 3)
    return np.clip(ndimage.uniform_filter(axial, 3) / (total + 1e-4), 0, 1)
