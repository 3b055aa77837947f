"""Item banks, from tables and from posteriors."""
