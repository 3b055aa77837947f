"""The adaptive loop, its priors and designs. Nothing here imports PyMC or Matplotlib."""
