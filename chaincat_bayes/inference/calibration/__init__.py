"""From answers to a bank."""
