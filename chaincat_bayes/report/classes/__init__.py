"""The reports of a class: its scores, its growth, and the priors compared on it."""
