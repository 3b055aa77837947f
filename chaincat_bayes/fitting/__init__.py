"""Fits at the mode, in NumPy: no sampling and no PyMC."""
