"""From a table to marks: which columns are items, and which answers are right."""
