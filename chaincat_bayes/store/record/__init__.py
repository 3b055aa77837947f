"""Every query on a course's tables. Students, items, tests and positions are numbers from 0."""

from .sittings import SittingQueries
from .students import StudentQueries


class Record(StudentQueries, SittingQueries):
    """A course's tables, within one transaction of its `CourseFile`."""
