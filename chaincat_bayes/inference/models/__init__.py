"""The PyMC models, and their parts."""
