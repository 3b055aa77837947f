"""From files and tables to the types of data/."""
