"""Likelihoods with theta summed out: of one sitting, of growth, and of the paper's chain."""
