"""The adaptive test: choose an item, take an answer, condition on it."""
