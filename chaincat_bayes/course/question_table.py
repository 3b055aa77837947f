"""A course's questions as they now stand, as a table that can start the next term."""

import mimetypes
from pathlib import Path

import pandas as pd

from ..data.files import write_whole
from ..data.results import write_csv
from ..store.record import Record


def items_in_use(record: Record) -> list[str]:
    retired = record.retired()
    return [name for number, name in enumerate(record.bank().items) if number not in retired]


def write(record: Record, folder: Path) -> None:
    bank = record.bank()
    rows = []
    for name in items_in_use(record):
        number = bank.items.index(name)
        question = record.question(name, with_image=True)
        row = {"item": name, "key": "|".join(record.key(number)), "text": question.text}
        if bank.groups:
            row["group"] = bank.groups[number]
        if any(question.choices.values()):
            row |= question.choices
        else:
            row["choices"] = str(len(question.choices))
        if question.image and question.image_type:
            # An item's own name may not be fit for a file.
            image = f"figure-{number + 1}{mimetypes.guess_extension(question.image_type) or ''}"
            write_whole(folder / image, question.image, private=True)
            row |= {"image": image, "alt": question.image_text}
        rows.append(row)
    write_csv(pd.DataFrame(rows).fillna(""), folder / "questions.csv")
