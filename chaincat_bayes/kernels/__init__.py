"""Compiled routines: arrays in, arrays out, with no labels and no validation."""
