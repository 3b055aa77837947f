"""The students' site."""
