"""Several tests' answers, with their students, dates and classes."""
