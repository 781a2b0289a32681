import socket

import pytest
from PIL import Image

from sonoplane.batch import run
from sonoplane.batch.processing import process_job


@pytest.fixture
def write_scans(head_image, tmp_path):
    """A function that writes an image of a head under each name, and returns their root directory."""

    def write_images(*names):
        for name in names:
            (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(head_image.pixels).save(tmp_path / "in" / name, "PNG", compress_level=1)
        return tmp_path / "in"

    return write_images


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def in_process(monkeypatch):
    """Process jobs in this process, which avoids the startup of workers, and fail if a socket is opened."""
    monkeypatch.setattr(socket.socket, "__init__", lambda *_: pytest.fail("a socket was opened"))
    monkeypatch.setattr(run, "run_jobs_locally", lambda jobs, _: ((job, process_job(job)) for job in jobs))
