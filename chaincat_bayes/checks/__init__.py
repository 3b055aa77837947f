"""Checks of a calibration, each against what the fitted model itself would produce."""
