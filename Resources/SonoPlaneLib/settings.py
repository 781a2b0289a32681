"""Application settings, which are stored per user instead of per scene."""

import qt

from SonoPlaneLib.stored_names import MODEL_DIRECTORY_SETTING


def getModelDirectory() -> str | None:
    """Return the custom model directory, or None if the shipped models are selected."""
    return qt.QSettings().value(MODEL_DIRECTORY_SETTING) or None


def setModelDirectory(directory: str | None) -> None:
    """Select a custom model directory, or the shipped models for None."""
    qt.QSettings().setValue(MODEL_DIRECTORY_SETTING, directory or "")
