"""A question's text, formulas and picture."""
