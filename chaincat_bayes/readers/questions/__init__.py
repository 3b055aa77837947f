"""From a table, or a learning platform's file, to a course's questions."""
