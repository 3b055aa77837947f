"""Questions about designs and priors, answered by running the adaptive loop many times."""
