"""The panel of the Plane Localizer module."""
