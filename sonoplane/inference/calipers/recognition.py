"""The classification of an image's standard view."""

from dataclasses import dataclass

from sonoplane.core.views import VIEWS, Organ, View
from sonoplane.inference.calipers.heatmaps import HORIZONTAL_FLIPS, NO_FLIPS, Heatmaps, predict_heatmaps
from sonoplane.inference.calipers.sampling import ImageCrop, SamplingGrid
from sonoplane.inference.runtime import ModelSet

VIEW_MODEL_SET, VIEW_NETWORK = "fetal-views", "views"


@dataclass(frozen=True)
class Recognition:
    """The outputs of the view network.

    Attributes:
        overview: On the whole image.
        detail: On the head or, without a head, on the centre of the image.
    """

    overview: Heatmaps
    detail: Heatmaps

    @property
    def most_probable_view(self) -> View:
        """The most probable view of the most probable organ."""
        return max(
            VIEWS.values(),
            key=lambda view: (self.compute_organ_probability(view.organ), self.compute_view_probability(view)),
        )

    def compute_organ_probability(self, organ: Organ) -> float:
        """Compute the probability that the image shows any view of `organ`."""
        return (sum_view_probabilities(self.overview, organ) + sum_view_probabilities(self.detail, organ)) / 2

    def compute_view_probability(self, view: View) -> float:
        """Compute the probability of `view`, given that the image shows its organ."""
        weights = {
            name: candidate.prior * self.detail.class_probabilities[name]
            for name, candidate in VIEWS.items()
            if candidate.organ is view.organ
        }
        return weights[view.name] / max(sum(weights.values()), 1e-9)


def sum_view_probabilities(heatmaps: Heatmaps, organ: Organ) -> float:
    """Sum the class probabilities of the views of `organ`."""
    return sum(heatmaps.class_probabilities.get(name, 0.0) for name, view in VIEWS.items() if view.organ is organ)


def recognize_view(model_set: ModelSet, image_crop: ImageCrop) -> Recognition:
    """Run the view network on the whole image, and then on a closer crop."""
    overview_grid = SamplingGrid.from_image(image_crop)
    overview = predict_heatmaps(model_set, VIEW_NETWORK, image_crop, overview_grid, HORIZONTAL_FLIPS)
    # The mask is trained only on the organ that this network measures, so it is arbitrary on other organs.
    mask_probability = sum(
        overview.class_probabilities[name] for name, view in VIEWS.items() if view.organ.network == VIEW_NETWORK
    )
    contour = overview.fit_contour() if mask_probability > 0.05 else None
    detail_grid = SamplingGrid.from_contour(contour) if contour else SamplingGrid.from_image_center(image_crop)
    return Recognition(overview, predict_heatmaps(model_set, VIEW_NETWORK, image_crop, detail_grid, HORIZONTAL_FLIPS))


def score_frame(model_set: ModelSet, image_crop: ImageCrop, view: View | None) -> float:
    """Estimate in a single pass the probability that a frame of a cine shows `view`, or any standard view for None."""
    grid = SamplingGrid.from_image(image_crop)
    probabilities = predict_heatmaps(model_set, VIEW_NETWORK, image_crop, grid, NO_FLIPS).class_probabilities
    return probabilities[view.name] if view else max(probabilities[name] for name in VIEWS)
