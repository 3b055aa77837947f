"""A course that real students sit: its stored state, its page and its feedback."""
