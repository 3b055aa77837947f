"""The hierarchical model in PyMC: the model of `track`."""
