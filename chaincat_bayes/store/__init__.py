"""The SQLite file that holds a course. All SQL is here."""
