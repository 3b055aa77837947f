"""Plots and HTML reports. Only the modules that draw import Matplotlib."""
