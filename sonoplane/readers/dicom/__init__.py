"""Readers of DICOM images, cines, series and volumes."""
