import json
from functools import partial

import numpy as np
import pytest
from hypothesis import strategies as st
from readers.fuzzing import fuzz_reader

from sonoplane import InputError
from sonoplane.readers.labels import read_labels

POINTS = {"genu": [1, -19, 0], "splenium": [2, 8, 5], "vermis": [3, 22, -8]}
RAS = {name: [-x, -y, z] for name, (x, y, z) in POINTS.items()}


def build_markups(points, **fields):
    control_points = [{"label": name, "position": point} for name, point in points]
    return {"markups": [{"type": "Fiducial", "controlPoints": control_points, **fields}]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "document",
    [
        {"landmarks": POINTS},
        {"landmarks": RAS, "coordinate_system": "ras"},
        {"landmarks": {f" {name.title()}": point for name, point in reversed(POINTS.items())}},
        build_markups(POINTS.items()),
        build_markups([*RAS.items(), ("F-4", [0, 0, 0])], coordinateSystem="RAS"),
    ],
)
def test_every_landmark_representation_gives_the_same_points(document, encoding, brain_anatomy, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(document), encoding=encoding)
    assert read_labels(tmp_path / "a.json", brain_anatomy).points.tolist() == list(POINTS.values())


def test_ras_planes_are_converted_to_lps(brain_anatomy):
    plane = {"center": [1, 2, 3], "normal": [0, 3, 4]}
    actual = read_labels({"landmarks": RAS, "coordinate_system": "RAS", "planes": {"tt": plane}}, brain_anatomy).planes[
        "TT"
    ]
    np.testing.assert_allclose([actual.center, actual.normal], [[-1, -2, 3], [0, -0.6, 0.8]])


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"landmarks": {"genu": [0, 0, 0]}}, "'splenium' is missing"),
        ({"landmarks": POINTS, "anatomy": "uterus"}, "labels the anatomy 'uterus'"),
        ({"landmarks": POINTS, "coordinate_system": "IJK"}, "neither LPS nor RAS"),
        ({"landmarks": POINTS, "format": 2}, "label format 2"),
        ({"landmarks": POINTS | {"genu": [0, None, 1]}}, "genu must be three numbers"),
        ({"landmarks": {name: [0, index, 0] for index, name in enumerate(POINTS)}}, "collinear"),
        ({"landmarks": dict.fromkeys(POINTS, (1, 1, 1))}, "coincident"),
        ({"landmarks": POINTS, "planes": {"TT": {"center": [0, 0, 0], "normal": [0, 0, 0]}}}, "no length"),
        (build_markups([*POINTS.items(), ("Genu", [0, 0, 0])]), "more than once"),
        (build_markups(POINTS.items(), coordinateUnits="um"), "save the points in mm"),
    ],
)
def test_invalid_label_file_error_names_the_file_and_cause(document, message, brain_anatomy, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=f"a.json: .*{message}"):
        read_labels(tmp_path / "a.json", brain_anatomy)


@st.composite
def generate_mutated_documents(draw):
    """Draw a label or markups file in which one value, at any depth, is replaced."""
    planes = {"TT": {"center": [0, 0, 0], "normal": [0, 0, 1]}}
    originals = [{"landmarks": POINTS, "planes": planes, "anatomy": "fetal-brain"}, build_markups(POINTS.items())]
    document = node = json.loads(json.dumps(draw(st.sampled_from(originals))))
    while True:
        key = draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not isinstance(node[key], dict | list) or draw(st.integers(0, 3)) == 3:
            break
        node = node[key]
    node[key] = draw(
        st.sampled_from([None, 3, "x", [], {}, [[1]], [1, 2, "a"], {"a": 1}, True, np.inf, [np.inf, 0, 0]])
    )
    return json.dumps(document).encode()


def test_arbitrary_field_value_is_parsed_or_raises_input_error(brain_anatomy, tmp_path):
    read = partial(read_labels, anatomy=brain_anatomy)
    outputs, messages = fuzz_reader(read, tmp_path / "a.json", generate_mutated_documents(), 200)
    assert outputs and messages
    assert all(np.isfinite(labels.points).all() for labels in outputs)
