"""Chained computerized adaptive testing: calibrate items, simulate courses, score students.

Names load on first use, so that scoring never waits for PyMC.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
