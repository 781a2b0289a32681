import numpy as np
import PIL.Image
import pydicom
import pytest
import SimpleITK as sitk
import slicer
from numpy.testing import assert_allclose
from user_actions import (
    LPS_RAS_SIGNS,
    add_scan,
    click_button,
    click_points,
    drag_point,
    enter_text,
    get_label_text,
    get_world_position,
    list_result_node_names,
    open_panel,
    read_table,
    reload_scene,
    select_item,
    to_ras_offset,
    wait_for_tasks,
)


def to_ras_points(panel, *pixels, frame=0):
    from sonoplane.core.geometry import transform_points
    from SonoPlaneLib.scene.volumes import getPixelToRas

    return [transform_points(getPixelToRas(panel.volumeNode), [*pixel, frame]) for pixel in pixels]


def place_caliper(app, panel, name, *pixels):
    select_item(panel.ui.quantityBox, name)
    click_button(panel.ui.addButton)
    click_points(app.core.views["Red"], *to_ras_points(panel, *pixels))


def write_cine(path, frames, mm_per_pixel):
    region, dataset = pydicom.Dataset(), pydicom.Dataset()
    region.RegionSpatialFormat, region.PhysicalUnitsXDirection, region.PhysicalUnitsYDirection = 1, 3, 3
    region.RegionLocationMinX0 = region.RegionLocationMinY0 = 0
    region.RegionLocationMaxY1, region.RegionLocationMaxX1 = (side - 1 for side in frames[0].shape)
    region.PhysicalDeltaX = region.PhysicalDeltaY = mm_per_pixel / 10
    dataset.SOPClassUID = pydicom.uid.UltrasoundMultiFrameImageStorage
    dataset.SequenceOfUltrasoundRegions, dataset.Modality = [region], "US"
    dataset.set_pixel_data(np.stack(frames), "MONOCHROME2", 8)
    dataset.save_as(path, enforce_file_format=True)


def test_dragged_calipers_update_the_table_chart_and_scene(app, biometry_panel, phantom_image, tmp_path):
    import sonoplane

    add_scan(biometry_panel, phantom_image, "image")
    ui, red_view = biometry_panel.ui, app.core.views["Red"]
    enter_text(ui.ageEdit, "22w0d")
    click_button(ui.applyButton)
    expected = sonoplane.measure(phantom_image, ga="22w0d")
    assert biometry_panel.case.result.to_dict() == expected.to_dict()
    original_table, growth_text, chart = read_table(biometry_panel), ui.growthLabel.text, ui.chartLabel.pixmap.toImage()
    assert chart.width() > 200

    ellipse = biometry_panel.case.nodes["caliper.HC"]
    opposite = get_world_position(ellipse, 2)
    target = drag_point(red_view, ellipse, 0, 0.1 * (get_world_position(ellipse, 0) - opposite))
    assert_allclose([get_world_position(ellipse, 0), get_world_position(ellipse, 2)], [target, opposite], atol=0.25)
    edited_table = read_table(biometry_panel)
    assert float(edited_table["HC"][0]) == pytest.approx(1.05 * float(original_table["HC"][0]), rel=0.01)
    assert float(edited_table["HC"][0]) == pytest.approx(slicer.util.getNode("HC").GetCurveLengthWorld(), rel=2e-3)
    assert edited_table["HC"][1] != original_table["HC"][1]
    assert ui.growthLabel.text != growth_text
    assert ui.chartLabel.pixmap.toImage() != chart
    assert get_label_text(ellipse) == f"HC {edited_table['HC'][0]}"

    reload_scene(tmp_path / "scene.mrb")
    assert (read_table(biometry_panel), ui.ageEdit.text) == (edited_table, "22w0d")
    line = biometry_panel.case.nodes["caliper.OFD"]
    drag_point(red_view, line, 0, to_ras_offset(red_view, 3, 0))
    assert float(read_table(biometry_panel)["OFD"][0]) == pytest.approx(line.GetLineLengthWorld(), abs=0.05)
    click_button(ui.undoButton)
    assert read_table(biometry_panel) == edited_table
    click_button(ui.resetButton)
    assert read_table(biometry_panel) == original_table


@pytest.mark.parametrize("dpi", [None, (110, 110)])
def test_raster_image_has_no_scale_until_ruler_calibration(app, biometry_panel, phantom_image, tmp_path, dpi):
    PIL.Image.fromarray(phantom_image.frames[0]).save(tmp_path / "head.png", dpi=dpi)
    # The wheel has no PNG reader. The desktop's is ITK's, which takes the printing resolution for a spacing.
    volume_node = slicer.util.addVolumeFromArray(phantom_image.frames[0])
    volume_node.SetSpacing(*sitk.ReadImage(str(tmp_path / "head.png")).GetSpacing(), 1)
    volume_node.AddDefaultStorageNode(str(tmp_path / "head.png"))
    volume_node.GetStorageNode().SetFileName(str(tmp_path / "head.png"))
    click_button(biometry_panel.ui.applyButton)
    assert read_table(biometry_panel)["HC"][0] == "no scale"
    assert (biometry_panel.ui.growthLabel.text, biometry_panel.ui.chartLabel.visible) == ("", False)
    assert get_label_text(slicer.util.getNode("BPD")) == "BPD (no scale)"

    biometry_panel.ui.pixelSpacingBox.value = 10
    click_button(biometry_panel.ui.pixelSpacingButton)
    assert "no fetus has" in biometry_panel.ui.messageLabel.text
    mm_per_pixel = phantom_image.regions[0].mm_per_pixel[0]
    biometry_panel.ui.rulerBox.value = 250 * mm_per_pixel
    click_button(biometry_panel.ui.rulerButton)
    click_points(app.core.views["Red"], *to_ras_points(biometry_panel, (10, 30), (10, 280)))
    assert volume_node.GetSpacing()[0] == pytest.approx(mm_per_pixel, rel=5e-3)
    assert float(read_table(biometry_panel)["BPD"][0]) == pytest.approx(
        slicer.util.getNode("BPD").GetLineLengthWorld(), abs=0.05
    )
    assert "Age by size" in biometry_panel.ui.growthLabel.text


@pytest.mark.parametrize("loader", ["slicer", "sonoplane"])
def test_dicom_regions_give_the_scale(app, biometry_panel, shared_data, loader):
    path = shared_data / "dicom_us" / "OBXXXX1A.dcm"
    slicer.util.loadVolume(str(path)) if loader == "slicer" else click_button(biometry_panel.ui.loadButton, path)
    wait_for_tasks()
    assert biometry_panel.ui.scaleLabel.text == "0.2623 mm per pixel (DICOM ultrasound region)"
    place_caliper(app, biometry_panel, "FL", (459.5, 290.5), (498.5, 301.5))
    assert float(read_table(biometry_panel)["FL"][0]) == pytest.approx(10.63, abs=0.4)
    for index, point in enumerate(to_ras_points(biometry_panel, (459.5, 290.5), (498.5, 301.5))):
        slicer.util.getNode("FL").SetNthControlPointPosition(index, *point)
    assert read_table(biometry_panel)["FL"][0] == "10.6"


def test_endpoint_on_another_line_is_draggable(app, biometry_panel, phantom_image):
    add_scan(biometry_panel, phantom_image, "image")
    place_caliper(app, biometry_panel, "OFD", (50, 160), (270, 160))
    place_caliper(app, biometry_panel, "CM", (200, 160), (240, 160))
    red_view, short_line, long_line = app.core.views["Red"], slicer.util.getNode("CM"), slicer.util.getNode("OFD")
    for node in (short_line, long_line):
        start = get_world_position(node, 0) + to_ras_offset(red_view, 0.4, 0)
        red_view.drag(list(start), list(start + to_ras_offset(red_view, -3, 0)))
        assert_allclose(get_world_position(node, 0), start + to_ras_offset(red_view, -3.4, 0), atol=0.5)


def test_line_across_two_regions_has_no_scale(app, biometry_panel, shared_data):
    click_button(biometry_panel.ui.loadButton, shared_data / "dicom_us" / "aloka_dual_palette16.dcm")
    place_caliper(app, biometry_panel, "FL", (280, 200), (400, 200))
    assert read_table(biometry_panel)["FL"][0] == "no scale"
    assert "one ultrasound region" in biometry_panel.ui.statusLabel.text


@pytest.mark.parametrize("loader", ["slicer", "sonoplane"])
def test_cine_is_measured_on_its_best_frame_and_rejected_as_a_volume(
    app, biometry_panel, phantom, phantom_image, tmp_path, loader
):
    blank_frame, path = np.zeros_like(phantom_image.frames[0]), tmp_path / "cine.dcm"
    write_cine(
        path, [blank_frame] * 7 + [phantom_image.frames[0], blank_frame], phantom_image.regions[0].mm_per_pixel[0]
    )
    slicer.util.loadVolume(str(path)) if loader == "slicer" else click_button(biometry_panel.ui.loadButton, path)
    click_button(biometry_panel.ui.applyButton)
    assert "frame 7" in biometry_panel.ui.statusLabel.text
    assert float(read_table(biometry_panel)["HC"][0]) == pytest.approx(
        phantom.ground_truth["measurements"]["HC"]["mm"], rel=0.05
    )
    assert app.core.views["Red"].capture_screenshot().mean() > 20
    biometry_panel.ui.frameBox.value = 2
    click_button(biometry_panel.ui.applyButton)
    assert read_table(biometry_panel) == {}
    localizer = open_panel("PlaneLocalizer")
    click_button(localizer.ui.applyButton)
    assert "cine, not a volume" in localizer.ui.messageLabel.text


def test_manual_measurements_on_anisotropic_pixels_combine_into_a_weight(app, biometry_panel, phantom_image, tmp_path):
    from sonoplane.core.image import Image

    add_scan(biometry_panel, phantom_image, "head")
    enter_text(biometry_panel.ui.ageEdit, "22w")
    click_button(biometry_panel.ui.applyButton)
    add_scan(biometry_panel, Image.from_frames([np.full((157, 401), 60, np.uint8)], (0.2, 0.4), "given"), "body")
    assert biometry_panel.ui.ageEdit.text == "", "an age is not carried over to another scan"
    place_caliper(app, biometry_panel, "AC", (50, 78), (350, 78), (210, 15.5))
    place_caliper(app, biometry_panel, "FL", (30, 20), (30, 115))
    assert float(read_table(biometry_panel)["AC"][0]) == pytest.approx(173.1, abs=0.7)
    assert float(read_table(biometry_panel)["FL"][0]) == pytest.approx(38, abs=0.3)
    assert "HC" not in read_table(biometry_panel)
    click_button(biometry_panel.ui.singleFetusBox)
    assert "Hadlock 1985 (HC" in biometry_panel.ui.growthLabel.text
    click_button(biometry_panel.ui.reportButton, tmp_path / "report.html")
    assert "2 images" in (tmp_path / "report.html").read_text()

    biometry_panel.ui.table.selectRow(list(read_table(biometry_panel)).index("FL"))
    click_button(biometry_panel.ui.deleteButton)
    assert "FL" not in [*read_table(biometry_panel), *list_result_node_names()]
    place_caliper(app, biometry_panel, "FL", (30, 20), (30, 20))
    assert "no length" in biometry_panel.ui.messageLabel.text


def test_replaced_pixels_invalidate_the_result(biometry_panel, phantom_image):
    add_scan(biometry_panel, phantom_image, "image")
    click_button(biometry_panel.ui.applyButton)
    slicer.util.updateVolumeFromArray(biometry_panel.volumeNode, phantom_image.frames[0][None, ::-1].copy())
    assert read_table(biometry_panel) == {}


def test_volume_is_measured_on_its_located_planes(app, located_panel):
    biometry_panel, red_view = open_panel("Biometry"), app.core.views["Red"]
    assert read_table(biometry_panel) == read_table(located_panel)
    select_item(biometry_panel.ui.quantityBox, "Vp")
    click_button(biometry_panel.ui.addButton)
    plane = located_panel.result.planes["TV"]
    click_points(red_view, plane.center * LPS_RAS_SIGNS, (plane.center + 11 * plane.y_axis) * LPS_RAS_SIGNS)
    assert float(read_table(biometry_panel)["Vp"][0]) == pytest.approx(11, abs=0.3)
    assert "10 mm or more" in biometry_panel.ui.statusLabel.text


def test_volume_without_planes_is_rejected(localizer):
    biometry_panel = open_panel("Biometry")
    click_button(biometry_panel.ui.applyButton)
    assert "3D volume" in biometry_panel.ui.messageLabel.text
