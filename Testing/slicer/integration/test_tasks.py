"""Background tasks and their interruption, package installation, startup and the self-tests."""

import copy
import os
import shutil
import subprocess
import sys
import time
import tomllib
from dataclasses import replace
from functools import partial
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
import qt
import slicer
from user_actions import (
    INSTALL_DIRECTORY,
    MODULE_PATHS,
    REPOSITORY_ROOT,
    add_result,
    add_scan,
    click_button,
    list_result_node_names,
    press_button,
    read_table,
    wait_for_tasks,
)
from widgets import ctkMessageBox


@pytest.fixture
def runner():
    from SonoPlaneLib.tasks import getTaskRunner

    return getTaskRunner()


@pytest.fixture
def busy_worker_process(localizer, runner):
    """The worker process, after Apply has started a task that lasts ten seconds."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("SonoPlaneLib.logic.partial", lambda *_, **__: partial(time.sleep, 10))
        press_button(localizer.ui.applyButton)
    slicer.app.processEvents()
    assert localizer.ui.progressBar.visible
    assert not localizer.ui.applyButton.enabled
    return runner.worker.process


@pytest.mark.parametrize("event", ["cancel", "close", "delete", "crash"])
def test_interrupted_run_leaves_no_process_or_nodes(localizer, busy_worker_process, event):
    if event == "cancel":
        press_button(localizer.ui.cancelButton)
    elif event == "close":
        slicer.mrmlScene.Clear(0)
    elif event == "delete":
        slicer.mrmlScene.RemoveNode(localizer.volumeNode)
    else:
        busy_worker_process.kill()
    wait_for_tasks()
    assert busy_worker_process.poll() is not None
    assert list_result_node_names() == []
    assert not localizer.ui.progressBar.visible
    assert ("stopped" in localizer.ui.messageLabel.text) == (event == "crash")
    assert localizer.ui.applyButton.enabled == (event in ("cancel", "crash"))
    assert localizer.ui.sampleButton.enabled


def test_second_run_supersedes_the_first_in_the_same_process(localizer, runner):
    press_button(localizer.ui.applyButton)
    process = runner.worker.process
    result = localizer.logic.locate(localizer.volumeNode, ga="22w")
    wait_for_tasks()
    assert localizer.case.result is result
    assert localizer.ui.ageEdit.text == "22w0d"
    assert len(list_result_node_names()) == len(set(list_result_node_names()))
    assert runner.worker.process is process


def test_worker_output_is_ignored_and_its_errors_are_displayed(localizer, runner):
    from SonoPlaneLib.tasks import Task

    assert (
        runner.waitForTask(
            runner.submitTask(Task("", partial(os.write, 1, b"\xff\xfe"), lambda byte_count: byte_count))
        )
        == 2
    )
    runner.submitTask(Task("", partial(np.zeros, 2**50), print))
    wait_for_tasks()
    assert "MemoryError" in localizer.ui.messageLabel.text


def test_worker_behind_a_launcher_exits_when_closed(tmp_path):
    from sonoplane.workers.worker import Worker

    launcher = tmp_path / "launcher"
    launcher.write_text(f'#!/bin/sh\nexec 3<&0\n"{sys.executable}" "$@" <&3 &\nwait\n')
    launcher.chmod(0o755)
    worker = Worker(str(launcher), str(tmp_path))
    os.mkfifo(tmp_path / "pipe")
    # The call holds the pipe open for as long as its process lives.
    worker.start_call(partial(exec, f"import time; pipe = open({str(tmp_path / 'pipe')!r}, 'w'); time.sleep(600)", {}))
    with (tmp_path / "pipe").open() as pipe:
        worker.close()
        assert pipe.read() == ""


def test_deleting_the_input_keeps_and_locks_the_markups(located_panel):
    slicer.mrmlScene.RemoveNode(located_panel.volumeNode)
    wait_for_tasks()
    assert read_table(located_panel) == {}
    assert slicer.util.getNode("BPD").GetLocked()


@pytest.mark.parametrize("voxels", [np.zeros((32, 32, 32), np.uint8), np.full((32, 32, 32), np.nan, np.float32)])
def test_empty_volume_is_not_found(localizer, voxels):
    localizer.selectVolume(slicer.util.addVolumeFromArray(voxels))
    click_button(localizer.ui.applyButton)
    assert localizer.ui.statusLabel.text.startswith("Not found")
    assert list_result_node_names() == []


def test_unreadable_file_is_reported_as_plain_text(localizer, tmp_path):
    path = tmp_path / "<b>é 胎.nrrd"
    path.write_text("NRRD0004\n")
    click_button(localizer.ui.loadButton, path)
    assert path.name in localizer.ui.messageLabel.text
    assert localizer.ui.messageLabel.textFormat == qt.Qt.PlainText


def test_custom_model_directory_is_used_and_its_errors_are_displayed(localizer, tmp_path):
    from sonoplane.core.model_directory import SHIPPED_MODEL_DIRECTORY

    click_button(localizer.ui.chooseModelsButton, tmp_path)
    assert "not a model directory" in localizer.ui.messageLabel.text
    model_directory = shutil.copytree(SHIPPED_MODEL_DIRECTORY, tmp_path / "my módels")
    (model_directory / "fetal-brain" / "finder.onnx").unlink()
    click_button(localizer.ui.chooseModelsButton, model_directory)
    click_button(localizer.ui.applyButton)
    message = localizer.ui.messageLabel.text
    click_button(localizer.ui.shippedModelsButton)
    assert str(model_directory / "fetal-brain" / "finder.onnx") in message
    assert localizer.ui.modelsEdit.text == ""


def test_installation_asks_first_and_pins_installed_packages(localizer, monkeypatch):
    from SonoPlaneLib import packages

    calls = []

    def fail_pip_install(arguments):
        calls.append((arguments[:2], Path(arguments[2]).read_text().split()))
        raise subprocess.CalledProcessError(1, "pip")

    monkeypatch.setattr(packages, "REQUIREMENTS", {"absent_runtime": "absent-runtime>=1"})
    monkeypatch.setattr(slicer.util, "pip_install", fail_pip_install)
    ctkMessageBox.queued_responses.extend([qt.QMessageBox.Cancel, qt.QMessageBox.Ok])
    click_button(localizer.ui.applyButton)
    assert (calls, "not installed" in localizer.ui.messageLabel.text) == ([], True)
    click_button(localizer.ui.applyButton)
    assert "failed" in localizer.ui.messageLabel.text
    ((arguments, pins),) = calls
    assert arguments == ["absent-runtime>=1", "--constraint"]
    for name in ("numpy", "simpleitk", "pydicom", "vtk", "pillow"):
        assert f"{name}==={metadata.version(name)}" in [pin.lower() for pin in pins]


def test_manual_edits_work_before_installation(localizer, phantom, monkeypatch, runner):
    from SonoPlaneLib import packages
    from SonoPlaneLib.scene.node_reader import setCaliper, setLandmarks

    monkeypatch.setattr(packages, "REQUIREMENTS", {"absent_runtime": "absent-runtime"})
    case, ground_truth = localizer.ensureEditableCase("fetal-brain"), phantom.ground_truth
    case.applyEdit(
        setLandmarks(case.geometry, {name: np.array(point) for name, point in ground_truth["landmarks"].items()})
    )
    case.applyEdit(setCaliper(case.geometry, "BPD", np.array(ground_truth["measurements"]["BPD"]["points"])))
    assert not runner.tasks
    assert float(read_table(localizer)["BPD"][0]) == pytest.approx(ground_truth["measurements"]["BPD"]["mm"], abs=0.3)
    assert "has not been checked" in localizer.ui.statusLabel.text


def test_chart_is_hidden_and_report_asks_to_install_without_jinja2(
    biometry_panel, phantom_image, monkeypatch, tmp_path
):
    import sonoplane
    from SonoPlaneLib import packages

    monkeypatch.setattr(packages, "isInstalled", lambda import_name: import_name != "jinja2")
    add_scan(biometry_panel, phantom_image, "image")
    add_result(biometry_panel, sonoplane.measure(phantom_image))
    assert "HC" in read_table(biometry_panel)
    assert not biometry_panel.ui.chartLabel.visible
    ctkMessageBox.queued_responses.append(qt.QMessageBox.Cancel)
    click_button(biometry_panel.ui.reportButton, tmp_path / "report.html")
    assert "not installed: Jinja2" in biometry_panel.ui.messageLabel.text
    assert not (tmp_path / "report.html").exists()


def test_requirements_equal_those_of_the_engine():
    from SonoPlaneLib import packages

    dependencies = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert set(packages.REQUIREMENTS.values()) <= set(dependencies)


def test_startup_imports_no_engine_and_panels_need_only_bundled_packages(tmp_path):
    script = """if True:
        import sys, pathlib, user_actions, slicer
        user_actions.start_desktop(pathlib.Path(sys.argv[1]))
        assert not {"sonoplane", "SimpleITK", "scipy"} & set(sys.modules)
        sys.modules.update(dict.fromkeys("onnxruntime filelock jinja2 tabulate tqdm".split()))
        sys.modules.update(dict.fromkeys("skimage clevercsv chardet highdicom distributed".split()))
        from SonoPlaneLib import packages
        packages.listMissingRequirements = lambda: ["onnxruntime"]
        print([user_actions.open_panel(name).ui.statusLabel.text for name in ("PlaneLocalizer", "Biometry")])
        print(sys.modules["sonoplane"].__file__, flush=True)
        import os; os._exit(0)
    """
    path = str(Path(__file__).parents[1] / "harness")
    lines = subprocess.check_output([sys.executable, "-c", script, tmp_path], env=os.environ | {"PYTHONPATH": path})
    statuses, engine_path = lines.decode().splitlines()
    assert statuses == "['No result yet', 'No result yet']"
    assert Path(engine_path).parents[1] == Path(INSTALL_DIRECTORY or REPOSITORY_ROOT)


def run_self_test(module_name, phantom, monkeypatch):
    """Run a module's self-test on `phantom`, without slice views."""
    import desktop

    monkeypatch.setattr(desktop.Application, "layoutManager", lambda _: None)
    self_test = getattr(sys.modules[module_name], f"{module_name}Test")()
    monkeypatch.setattr(self_test, "createPhantom", lambda: phantom)
    monkeypatch.setattr(self_test, "delayDisplay", lambda _: None)
    self_test.runTest()


@pytest.mark.parametrize("module_name", [path.stem for path in MODULE_PATHS])
def test_self_test_passes_without_a_gui(module_name, monkeypatch, phantom):
    run_self_test(module_name, phantom, monkeypatch)
    assert {"HC", "BPD"} <= set(list_result_node_names())


@pytest.mark.parametrize(("module_name", "expected_message"), [("PlaneLocalizer", "15 : TC"), ("Biometry", "delta")])
def test_self_test_fails_if_the_result_differs_from_the_ground_truth(
    module_name, expected_message, monkeypatch, phantom
):
    ground_truth = copy.deepcopy(phantom.ground_truth)
    ground_truth["planes"]["TC"] = ground_truth["planes"]["MSP"]
    ground_truth["measurements"]["HC"]["mm"] *= 1.15
    with pytest.raises(AssertionError, match=expected_message):
        run_self_test(module_name, replace(phantom, ground_truth=ground_truth), monkeypatch)


def test_self_test_phantom_is_the_demo_head(monkeypatch):
    from SonoPlaneLib.self_test import PhantomTest

    monkeypatch.setattr("sonoplane.simulation.phantom.simulate_demo_phantom", lambda anatomy: f"phantom of {anatomy}")
    assert PhantomTest().createPhantom() == "phantom of fetal-brain"


def test_sample_data_is_simulated_on_request(app):
    sources = {source["sampleName"]: source for source in app.samples}
    assert all(Path(source["thumbnailFileName"]).is_file() for source in sources.values())
    assert set(sources) == {"SimulatedHead3D", "SimulatedHead2D"}
    sources["SimulatedHead2D"]["customDownloader"](None)
    wait_for_tasks()
    assert "simulator" in slicer.util.getModuleWidget("Biometry").ui.scaleLabel.text
