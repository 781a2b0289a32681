import copy
import json

import numpy as np
import pytest

from sonoplane import InputError
from sonoplane.core.anatomy_loading import list_anatomies, load_anatomy
from sonoplane.core.anatomy_parsing import parse_anatomy
from sonoplane.core.geometry import build_affine, sample_rotation, transform_points


@pytest.mark.parametrize("name", list_anatomies())
def test_pose_is_recovered_from_landmarks_under_every_rotational_symmetry(name):
    anatomy, rng = load_anatomy(name), np.random.default_rng(0)
    for symmetry in anatomy.rotational_symmetries * 5:
        pose = build_affine(rng.uniform(0.5, 2) * sample_rotation(rng), rng.normal(0, 50, 3))
        points = transform_points(pose, anatomy.points)[anatomy.match_symmetric_landmarks(symmetry)]
        landmarks = dict(zip(anatomy.landmarks, points, strict=True))
        np.testing.assert_allclose(anatomy.fit_pose(landmarks), pose @ symmetry, atol=1e-9)


@pytest.mark.parametrize(
    ("modify_definition", "message"),
    [
        (lambda fields: fields.pop("semi_axes_mm"), "lacks 'semi_axes_mm'"),
        (lambda fields: fields.update(semi_axes_mm=[1, 0, 1]), r"semi_axes_mm .* above 0, not \[1.0, 0.0, 1.0\]"),
        (lambda fields: fields["landmarks"]["horn_1"].update(position=[0, None, 0]), "position of landmark horn_1"),
        (lambda fields: fields["planes"]["S"].update(center=[0, None, 0]), "plane S must have finite"),
        (lambda fields: fields["landmarks"].pop("horn_1"), "3 required landmarks and 1 plane, not 2 and 3"),
        (lambda fields: fields.update(mirror_axes="left"), "only x, y and z"),
        (lambda fields: fields["planes"].update({"../a": fields["planes"]["S"]}), "must be a letter"),
        (lambda fields: fields["planes"].update({"s": fields["planes"]["S"]}), "differ only"),
        (lambda fields: fields["planes"]["S"].update(view="liver"), "view 'liver'"),
        (lambda fields: fields["measurements"].update(width="Q"), "undefined plane 'Q'"),
        (lambda fields: fields["between_landmarks"].update(interostial=["horn_1", "tube"]), "two of the landmarks"),
        (lambda fields: fields["cavity"].update(tip="wall_bottom"), r"cavity names \['wall_bottom'\]"),
        (lambda fields: fields["cavity"]["measurements"].update(interostial="area"), r"cavity names \['area'\]"),
        (lambda fields: fields.pop("structures"), "need structures"),
    ],
)
def test_invalid_definition_error_names_the_file_and_the_cause(modify_definition, message):
    definition = copy.deepcopy(load_anatomy("uterus").definition)
    modify_definition(definition)
    with pytest.raises(InputError, match=rf"^custom\.json: .*{message}"):
        parse_anatomy("custom", definition, "custom.json")


def test_model_directory_adds_an_anatomy(tmp_path):
    (tmp_path / "left-kidney").mkdir()
    (tmp_path / "left-kidney" / "anatomy.json").write_text(json.dumps(load_anatomy("uterus").definition))
    assert load_anatomy("Left Kidney", tmp_path).name == "left-kidney"
    with pytest.raises(InputError, match="unknown anatomy"):
        load_anatomy("left-kidney")


@pytest.mark.parametrize(("settings", "expected"), [({}, "dense_pose"), ({"aligner": "segmentation"}, "segmentation")])
def test_manifest_aligner_selects_the_shipped_definition(settings, expected, tmp_path):
    (tmp_path / "uterus").mkdir()
    (tmp_path / "uterus" / "model.json").write_text(json.dumps({"settings": settings}))
    assert load_anatomy("uterus", tmp_path).aligner == expected
