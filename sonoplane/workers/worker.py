"""A persistent subprocess that runs calls sequentially, and that its parent polls without blocking.

Calls and responses are files in a private directory, so the parent needs neither threads nor non-blocking pipes, and
the output of a library cannot corrupt a response. The subprocess exits, even during a call, when its standard input
closes or that directory is deleted. Both also work where the executable is only a launcher of the interpreter.
"""

import os
import pickle
import shutil
import subprocess
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from sonoplane.core.errors import InputError

_CALL_FILE_NAME, _RESPONSE_FILE_NAME = "call", "response"
_PROGRESS_FILE_NAME, _LOG_FILE_NAME = "progress", "log"
_SENTINEL_FILE_NAME = "sentinel"  # watched in place of the directory, which Windows keeps while the log is open
_SENTINEL_POLL_INTERVAL_S = 0.2
_PROGRESS_PATH_VARIABLE = "SONOPLANE_PROGRESS"
_PACKAGE_PARENT_DIRECTORY = Path(__file__).parents[2]
_BOOTSTRAP_SCRIPT = (
    "import sys; sys.path.insert(0, sys.argv[1]); "
    "from sonoplane.workers.worker import serve_calls; serve_calls(*sys.argv[2:])"
)


class WorkerError(RuntimeError):
    """A call failed for a reason other than its input."""


class WorkerExitError(WorkerError):
    """The subprocess exited without a response."""


class Worker:
    """The parent's handle on the subprocess, which starts immediately.

    Args:
        executable: The Python interpreter, or a launcher of it.
        temporary_directory: The parent of the private directory. None selects the system's.
        preload_module: The name of a module to import before the first call, to shorten that call.
        environment: Variables to set in addition to those of this process.
    """

    def __init__(
        self,
        executable: str,
        temporary_directory: str | None = None,
        *,
        preload_module: str | None = None,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self._directory = Path(tempfile.mkdtemp(prefix="sonoplane-", dir=temporary_directory))
        (self._directory / _SENTINEL_FILE_NAME).touch()
        arguments = [str(_PACKAGE_PARENT_DIRECTORY), str(self._directory), *filter(None, [preload_module])]
        with (self._directory / _LOG_FILE_NAME).open("wb") as log_file:
            self.process = subprocess.Popen(
                [executable, "-P", "-c", _BOOTSTRAP_SCRIPT, *arguments],
                stdin=subprocess.PIPE,
                stdout=log_file,
                stderr=log_file,
                bufsize=0,
                env=None if environment is None else {**os.environ, **environment},
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )

    @property
    def is_alive(self) -> bool:
        return self.process.poll() is None

    @property
    def is_finished(self) -> bool:
        """Whether the current call has a response, or the subprocess has exited."""
        return (self._directory / _RESPONSE_FILE_NAME).exists() or not self.is_alive

    @property
    def progress(self) -> tuple[int, int] | None:
        """The last (completed, total) counts that the current call passed to `report_progress`."""
        path = self._directory / _PROGRESS_FILE_NAME
        complete_lines = path.read_text(encoding="ascii").split("\n")[:-1] if path.exists() else []
        if not complete_lines:
            return None
        completed_count, total_count = map(int, complete_lines[-1].split())
        return completed_count, total_count

    def start_call(self, call: Callable[[], Any]) -> None:
        """Send a picklable `call`, such as a `partial` of a module-level function, and return immediately."""
        assert self.process.stdin is not None
        (self._directory / _PROGRESS_FILE_NAME).unlink(missing_ok=True)
        (self._directory / _CALL_FILE_NAME).write_bytes(pickle.dumps(call))
        with suppress(OSError):  # the subprocess has exited, which `read_result` reports
            self.process.stdin.write(b"\n")

    def read_result(self) -> Any:
        """Return the value of the call, once `is_finished` is true.

        Raises:
            InputError: If the call raised an `InputError` or an `OSError`.
            WorkerExitError: If the subprocess exited. The message ends with the last line of its log.
            WorkerError: If the call raised any other exception.
        """
        response_path = self._directory / _RESPONSE_FILE_NAME
        if not response_path.exists():
            message = f"SonoPlane's worker process stopped with exit status {self.process.returncode}."
            raise WorkerExitError(" ".join([message, *self._read_log_lines()[-1:]]))
        value, error = _consume_pickle(response_path)
        if error:
            raise error
        return value

    def close(self) -> None:
        """Kill the subprocess and delete the private directory."""
        assert self.process.stdin is not None
        self.process.kill()
        self.process.stdin.close()
        self.process.wait()
        shutil.rmtree(self._directory, ignore_errors=True)  # Windows keeps the log until the interpreter has exited

    def _read_log_lines(self) -> list[str]:
        try:
            return (self._directory / _LOG_FILE_NAME).read_text(encoding="utf-8", errors="replace").strip().splitlines()
        except FileNotFoundError:
            return []


def serve_calls(directory_name: str, preload_module: str | None = None) -> None:
    """Run the main loop of the subprocess, in which each byte on standard input announces a call."""
    directory, pending_calls = Path(directory_name), threading.Semaphore(0)
    os.environ[_PROGRESS_PATH_VARIABLE] = str(directory / _PROGRESS_FILE_NAME)
    pipe_descriptor = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # so that no library reads from the pipe
    threading.Thread(target=_watch_pipe, args=(pipe_descriptor, pending_calls, directory), daemon=True).start()
    threading.Thread(target=_watch_sentinel, args=(directory / _SENTINEL_FILE_NAME,), daemon=True).start()
    if preload_module:
        import_module(preload_module)
    while pending_calls.acquire():
        partial_path = directory / f"{_RESPONSE_FILE_NAME}.partial"
        partial_path.write_bytes(pickle.dumps(_execute_call(directory / _CALL_FILE_NAME)))
        partial_path.replace(directory / _RESPONSE_FILE_NAME)


def report_progress(completed_count: int, total_count: int) -> None:
    """Set `Worker.progress`, from a call that runs in the subprocess."""
    with Path(os.environ[_PROGRESS_PATH_VARIABLE]).open("a", encoding="ascii") as file:
        file.write(f"{completed_count} {total_count}\n")


def _execute_call(call_path: Path) -> tuple[Any, Exception | None]:
    """Return the call's value, or its exception as a type that the parent can unpickle."""
    try:
        return _consume_pickle(call_path)(), None
    except (InputError, OSError) as error:
        return None, InputError(str(error))
    except Exception as error:
        worker_error = WorkerError(f"SonoPlane failed: {error!r}")
        worker_error.add_note(traceback.format_exc())
        return None, worker_error


def _consume_pickle(path: Path) -> Any:
    payload = path.read_bytes()
    path.unlink()
    return pickle.loads(payload)


def _watch_pipe(descriptor: int, pending_calls: threading.Semaphore, directory: Path) -> None:
    """Exit as soon as the parent does, because an orphaned call could overwrite the files of the next run."""
    while os.read(descriptor, 1):
        pending_calls.release()
    shutil.rmtree(directory, ignore_errors=True)
    os._exit(0)


def _watch_sentinel(path: Path) -> None:
    while path.exists():
        time.sleep(_SENTINEL_POLL_INTERVAL_S)
    shutil.rmtree(path.parent, ignore_errors=True)  # `_watch_pipe` may be halfway through this
    os._exit(0)
