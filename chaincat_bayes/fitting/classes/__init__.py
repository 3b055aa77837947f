"""The hierarchical model's fast fit, for scores, forecasts and the class report."""
