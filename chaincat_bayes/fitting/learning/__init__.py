"""A class and its items fitted together, for a course whose bank is still being learnt."""
