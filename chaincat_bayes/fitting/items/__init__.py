"""Items at their mode, for the review that comes before sampling: DIF, drift and booklets."""
