import csv
import re

import numpy as np
import pytest
import torch
from PIL import Image
from sonoplane_training.experiments.plane_comparison import compute_ellipse_dice, replay_termination
from sonoplane_training.experiments.termination_variants import TERMINATION_VARIANTS, PaddedMlp
from sonoplane_training.tables import format_markdown_table

from sonoplane.core.measurement import Measurement
from sonoplane.simulation.phantom import simulate_phantom


def test_compare_planes_evaluates_every_method(tmp_path, run_training):
    for seed in range(3):
        simulate_phantom("fetal-abdomen", seed, voxels_across=70).save(tmp_path / "scans" / f"{seed}.nrrd")
    arguments = ["--anatomy", "fetal-abdomen", "--effort", 0.001, "--out", tmp_path]
    assert run_training("compare-planes", tmp_path / "scans", *arguments)[0] == 0
    rows = {row["method"]: row for row in csv.DictReader((tmp_path / "scores.csv").read_text().splitlines())}
    assert list(rows) == ["Regression", "AVP", "Regist", "Max-Step", "Low-Q", *TERMINATION_VARIANTS, "SonoPlane"]
    assert [rows[name]["steps"] for name in ("Regist", "Max-Step", "AT-LSTM")] == ["0", "75", "75"]
    assert float(rows["SonoPlane"]["angle_deg"]) < 10
    assert re.search(r"\| AC +\| 1 +\| 0\.9", (tmp_path / "tables.md").read_text())
    assert Image.open(tmp_path / "simulated-errors.png").width > 500


def test_models_are_not_evaluated_on_their_training_scans(shared_data, tmp_path, run_training):
    status, _, stderr = run_training("compare-planes", shared_data / "heads_3d", "--out", tmp_path)
    assert status == 2
    assert "the models trained on this scan" in stderr


@pytest.mark.parametrize(("stops_early", "expected_last_step"), [(True, 12), (False, 75)])
def test_a_search_stops_at_the_third_equal_prediction(stops_early, expected_last_step):
    assert replay_termination(lambda step: 0.01 * min(step, 7), stops_early) == (7, expected_last_step)


def test_the_mlp_treats_a_prefix_as_zero_padded():
    network, q_values = PaddedMlp(16), torch.randn(1, 76, 8)
    padded_q_values = q_values * (torch.arange(76) <= 9)[:, None]
    assert torch.allclose(network(q_values)[0][0, 9], network(padded_q_values)[0][0, 75], atol=1e-5)


def test_dice_of_two_circles_with_a_radius_ratio_of_2():
    circle = np.array([[-2.0, 0, 5], [2, 0, 5], [0, -2, 5], [0, 2, 5]])
    assert compute_ellipse_dice(Measurement(circle / 2), Measurement(circle)) == pytest.approx(0.4, abs=0.01)


def test_a_table_rounds_floats_and_keeps_preformatted_numbers():
    lines = format_markdown_table([{"a": 1.234, "p": "1e-05"}, {"a": None, "n": 3}]).splitlines()
    rows = [[value.strip() for value in line.split("|")[1:-1]] for line in lines]
    assert [rows[0], *rows[2:]] == [["a", "p", "n"], ["1.23", "1e-05", ""], ["", "", "3"]]
