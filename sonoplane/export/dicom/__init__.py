"""DICOM export: a structured report and calibrated images. Requires highdicom."""
