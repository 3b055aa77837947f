"""Qualtrics. It exports the options that were chosen, and no marks."""

import re
from collections.abc import Sequence

from ...data.text import heading
from ..tables.table import Table
from .layout import Export, asks_for_id, has

_ITS_OWN = re.compile(
    "(start|end|recorded)date|status|ipaddress|progress|durationinseconds|finished|response(id|set)"
    "|recipient.+|external(data)?reference|location.+|distributionchannel|userlanguage|sc\\d+"
)
_TELLING = "responseid|recordeddate|durationinseconds|distributionchannel"


def recognises(headings: Sequence[str]) -> bool:
    return sum(bool(_ITS_OWN.fullmatch(each)) for each in headings) >= 3 and has(headings, _TELLING)


def has_import_ids(table: Table) -> bool:
    """Its third row of headings, which stays when other columns have been deleted."""
    return len(table.cells) > 1 and "ImportId" in table.cells.iat[1, -1]


def read(table: Table) -> Export:
    start = table.find("startdate")
    labels = {}
    if has_import_ids(table) or table.holds(start, "startdate")[0]:
        labels = table.cells.iloc[0].to_dict()
        table = Table(table.name, table.cells.iloc[2 if has_import_ids(table) else 1 :])
    if start:  # pandas may have skipped one of the rows
        table = table.where(~table.apply(start, lambda text: "ImportId" in text, bool))
    asked = [column for column in table.cells if asks_for_id(labels.get(column, ""))]
    given = table.find("student", "studentid", "studentnumber", "id")
    status = table.find("status")
    finished = table.find("finished")
    is_preview = table.holds(status, "1", "2", "17", "surveypreview", "surveytest")
    is_preview |= table.holds(table.find("distributionchannel"), "preview", "test")
    return Export(
        table,
        ids=[*asked, given, table.find("externalreference"), table.find("recipientemail")],
        last_resort=table.find("responseid"),
        about=[column for column in table.cells if _ITS_OWN.fullmatch(heading(column))],
        blanks=["-99"],
        strangers={
            "previews or test responses": is_preview,
            "spam": table.holds(status, "8", "9", "12", "spam"),
        },
        finished=~table.holds(finished, "0", "false", "falsch", "faux", "falso", "onwaar"),
        time=start,
    )
