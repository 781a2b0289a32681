"""A single application per test run. Each test gets an empty scene, and fails on any error that Slicer only logs."""

import sys

import pytest
import pythonqt
import slicer
import user_actions
import vtk
from widgets import QFileDialog, ctkMessageBox

# Slicer's core logs these while it reads any scene that has a nested markups node or an oblique slice view.
IGNORED_CORE_ERRORS = (
    "invalid orientation preset name: Reformat",
    "GetItemParent: Failed to find subject hierarchy item",
    "GetHierarchyVisibility: Invalid parent",
)


@pytest.fixture(scope="session")
def application(tmp_path_factory):
    desktop = user_actions.start_desktop(tmp_path_factory.mktemp("home é 胎"))
    yield desktop
    desktop.close()


@pytest.fixture(autouse=True)
def app(application, monkeypatch):
    observer_errors = []
    monkeypatch.setattr(sys, "excepthook", lambda _, error, __: observer_errors.append(error))
    log = vtk.vtkStringOutputWindow()
    vtk.vtkOutputWindow.SetInstance(log)
    pythonqt.slot_errors.clear()
    ctkMessageBox.displayed_texts.clear()
    ctkMessageBox.queued_responses.clear()
    QFileDialog.queued_paths.clear()
    yield application
    slicer.mrmlScene.Clear(0)
    slicer.app.processEvents()
    if errors := [*pythonqt.slot_errors, *observer_errors]:
        raise errors[0]
    messages = log.GetOutput().split("ERROR")[1:]
    messages = [message for message in messages if not any(ignored in message for ignored in IGNORED_CORE_ERRORS)]
    assert not messages, "".join(dict.fromkeys(messages))


@pytest.fixture(scope="session")
def shared_data():
    directory = user_actions.REPOSITORY_ROOT.parent / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the real scans in ../shared/data are missing")
    return directory


@pytest.fixture(scope="session")
def phantom(application):
    from sonoplane.simulation.phantom import simulate_demo_phantom

    return simulate_demo_phantom("fetal-brain")


@pytest.fixture(scope="session")
def uterus_phantom(application):
    from sonoplane.simulation.phantom import simulate_demo_phantom

    return simulate_demo_phantom("uterus")


@pytest.fixture(scope="session")
def phantom_file(phantom, tmp_path_factory):
    path = tmp_path_factory.mktemp("scans") / "head.nrrd"
    phantom.save(path)
    return path


@pytest.fixture(scope="session")
def phantom_result(phantom):
    import sonoplane

    return sonoplane.locate(phantom.volume)


@pytest.fixture(scope="session")
def phantom_image(phantom):
    """The transthalamic plane of the simulated head, with its scale."""
    from sonoplane.interactive.tasks import simulate_image

    return simulate_image(phantom, "TT")


@pytest.fixture
def localizer(phantom):
    """The Plane Localizer panel, with the simulated head selected."""
    panel = user_actions.open_panel("PlaneLocalizer")
    panel.form.errorMessage = ""
    user_actions.add_scan(panel, phantom.volume, "head")
    return panel


@pytest.fixture
def located_panel(localizer, phantom_result):
    """The Plane Localizer panel as it is after Apply."""
    user_actions.add_result(localizer, phantom_result)
    return localizer


@pytest.fixture
def biometry_panel():
    panel = user_actions.open_panel("Biometry")
    panel.form.errorMessage = ""
    panel.refresh()
    return panel
