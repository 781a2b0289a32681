import numpy as np
import pytest
from core.strategies import PROPERTY_SETTINGS, ROTATIONS, generate_floats, generate_vectors
from hypothesis import given
from hypothesis import strategies as st

from sonoplane.core.geometry import (
    Plane,
    build_affine,
    build_rotation,
    build_rotation_from_z,
    compute_rotation_angle_deg,
    fit_similarity,
    normalize_vectors,
    transform_points,
)

POINTS = generate_vectors(-50, 50)


@st.composite
def generate_triangles(draw):
    """Generate three non-collinear points."""
    base, height = draw(generate_vectors(2, 50, 2))
    vertices = np.array([[0, 0, 0], [base, 0, 0], [draw(generate_floats(-50, 50)), height, 0]])
    return vertices @ draw(ROTATIONS) + draw(POINTS)


@st.composite
def generate_affines(draw):
    """Generate an invertible transform, which may shear and reflect, from its singular value decomposition."""
    singular_values = draw(generate_vectors(0.1, 4)) * draw(st.sampled_from([-1, 1]))
    return build_affine(draw(ROTATIONS) * singular_values @ draw(ROTATIONS), draw(POINTS))


@PROPERTY_SETTINGS
@given(generate_triangles(), generate_floats(0.3, 3), ROTATIONS, POINTS)
def test_three_points_determine_a_similarity_without_reflection(points, scale, rotation, translation):
    matrix = build_affine(scale * rotation, translation)
    np.testing.assert_allclose(fit_similarity(points, transform_points(matrix, points)), matrix, atol=1e-8)
    assert np.linalg.det(fit_similarity(points, points * [-1, 1, 1])) > 0


@PROPERTY_SETTINGS
@given(POINTS, ROTATIONS, generate_affines(), st.lists(POINTS, min_size=1, max_size=5))
def test_transformed_plane_contains_the_transformed_points(center, rotation, matrix, points):
    plane = Plane.from_frame(build_affine(rotation, center))
    transformed_plane = plane.transform(matrix)
    transformed_points = transform_points(matrix, plane.project_points(points))
    np.testing.assert_allclose(transformed_plane.compute_signed_distance(transformed_points), 0, atol=1e-9)
    assert np.linalg.det(transformed_plane.to_frame()) == pytest.approx(1)


@pytest.mark.parametrize("x_axis", [None, [0, 0, 5], [0, 0, 0]])
def test_degenerate_x_axis_is_replaced(x_axis):
    assert Plane.from_vectors([0, 0, 0], [0, 0, -2], x_axis).x_axis.tolist() == [1, 0, 0]


def test_rotations_have_the_requested_axis_and_angle():
    np.testing.assert_allclose(build_rotation([0, 0, np.pi / 2]) @ [1, 0, 0], [0, 1, 0], atol=1e-12)
    direction = normalize_vectors([1, -2, 3])
    rotation = build_rotation_from_z(direction)
    np.testing.assert_allclose(rotation[:, 2], direction)
    assert compute_rotation_angle_deg(np.eye(3), 2 * rotation) == pytest.approx(np.degrees(np.arccos(direction[2])))
