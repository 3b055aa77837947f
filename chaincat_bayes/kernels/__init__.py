"""Compiled routines that integrate tables: arrays in, arrays out, no labels and no validation."""

from .jit import formulas as formulas
