"""Zhou 2023's loss. The expected values come from the paper's formulas in float64."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from sonoplane_training.losses.saf import (
    compute_pair_loss,
    compute_saf,
    compute_saf_coefficients,
    fit_dod_direction,
    order_endpoints,
    render_heatmaps,
)


def render_pair(distance_px):
    return torch.tensor(render_heatmaps(np.array([[30, 40], [30 + distance_px, 40]]), (96, 96), 3))[None].double()


@pytest.mark.parametrize(
    ("optimum", "steepness", "b", "c", "at_double", "at_tenfold", "near_zero"),
    [
        (0.0061, 1, 26874.50, 1.567693, 4.188129e-4, 1.166324e-2, 1.400703),
        (0.0061, 4, 6718.62, 2.287317, 6.659576e-4, 3.961164e-2, 39.00023),
        (0.0061, 8, 3359.31, 2.968680, 9.395224e-4, 1.214185e-1, 909.2879),
        (0.00305, 1, 107497.98, 1.354604, 3.529279e-4, 7.967698e-3, 0.2037443),
        (0.00305, 4, 26874.50, 1.860338, 5.145562e-4, 1.934041e-2, 1.492108),
        (0.00305, 8, 13437.25, 2.287317, 6.659576e-4, 3.961164e-2, 7.989965),
    ],
)
def test_saf_values_and_coefficients(optimum, steepness, b, c, at_double, at_tenfold, near_zero):
    assert compute_saf_coefficients(optimum, steepness) == pytest.approx((b, c), rel=2e-6)
    mse = torch.tensor([optimum, optimum / 2, 2 * optimum, 10 * optimum, 3e-5], dtype=torch.float64)
    expected = [0, at_double, at_double, at_tenfold, near_zero]
    assert compute_saf(mse, optimum, steepness).tolist() == pytest.approx(expected, rel=2e-6)
    assert compute_saf(torch.zeros(1), optimum, steepness).isfinite()


@pytest.mark.parametrize(
    ("distance_px", "expected_mse"),
    [(3, 0.00135789), (6, 0.00388306), (9, 0.00550035), (12, 0.00603423), (40, 0.00613585)],
)
def test_heatmaps_match_paper(distance_px, expected_mse):
    first, second = render_pair(distance_px)[0]
    assert (first - second).square().mean().item() == pytest.approx(expected_mse, abs=1e-8)
    assert first.square().mean().item() == pytest.approx(0.00306792, abs=1e-8)


@pytest.mark.parametrize("distance_px", [3, 40])
def test_target_heatmaps_have_zero_loss_even_if_they_overlap(distance_px):
    loss, is_gate_open = compute_pair_loss(render_pair(distance_px), render_pair(distance_px), 8)
    assert (loss.item(), is_gate_open) == (pytest.approx(0, abs=1e-12), True)


def test_loss_includes_saf_terms_once_gate_opens_at_0_0009():
    target = render_pair(40)
    assert [compute_pair_loss(height * target, target, 1)[1] for height in (0, 0.45, 0.47)] == [False, False, True]
    predicted = target / np.sqrt(2)  # halves all three MSEs
    mse_loss = 2 * 0.00306792 * (1 - 0.5**0.5) ** 2
    saf_loss = 6.659576e-4 + 2 * 5.145562e-4
    assert compute_pair_loss(predicted, target, None)[0].item() == pytest.approx(mse_loss, rel=1e-5)
    assert compute_pair_loss(predicted, target, 4)[0].item() == pytest.approx(mse_loss + saf_loss, rel=3e-3)


@pytest.mark.filterwarnings("error")
def test_dod_fits_dominant_direction_and_orders_endpoints_by_it():
    rng = np.random.default_rng(0)
    calipers = np.array([[-30, -40], [30, 40]]) + rng.normal(0, 6, (200, 2, 2))
    shuffled_calipers = np.array([endpoints[:: rng.choice([-1, 1])] for endpoints in calipers])
    direction = fit_dod_direction(shuffled_calipers)
    assert direction == pytest.approx([0.6, 0.8], abs=0.02)
    assert np.array_equal([order_endpoints(endpoints, direction) for endpoints in shuffled_calipers], calipers)
    tied_endpoints = np.array([[5.0, 1.0], [-5.0, 1.0]])
    assert np.array_equal(order_endpoints(tied_endpoints, np.array([0.0, 1.0])), tied_endpoints)


def test_dod_accepts_single_caliper():
    assert fit_dod_direction(np.array([[[3.0, 4.0], [-3.0, -4.0]]])) == pytest.approx([0.6, 0.8])


def test_compare_saf_accepts_any_labelled_directory(tmp_path, run_training):
    rows, columns = np.indices((90, 120))
    skull_mask = np.abs(np.hypot((columns - 60) / 40, (rows - 45) / 30) - 1) < 0.08
    label = {"mm_per_pixel": 0.5, "measurements": {"HC": {"ellipse": {"center": [60, 45], "semi_axes": [40, 30]}}}}
    for index in range(12):
        Image.fromarray(np.uint8(200 * skull_mask)).save(tmp_path / f"{index}.png")
        (tmp_path / f"{index}.json").write_text(json.dumps(label))
    exit_status, stdout, _ = run_training(
        "compare-saf", tmp_path, "--out", tmp_path / "out", "--steps", 2, "--seeds", 1, "--saf", 4
    )
    assert exit_status == 0
    assert [line.split("|")[2].strip() for line in stdout.splitlines()[2:]] == ["none", "a = 4"]
    assert (tmp_path / "out" / "errors.png").exists()
