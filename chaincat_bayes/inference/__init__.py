"""PyMC models, the one function that samples them, and what is made of their draws."""
