"""A course that learns its items from its own class. docs/learning.md describes it."""
