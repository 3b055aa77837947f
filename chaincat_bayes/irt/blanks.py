"""Questions that a student was given and left blank.

An answer that would be wrong is left out at one rate, and one that would be right at another:

    P(right) = (1 - omits_right) P       P(wrong) = (1 - omits_wrong) (1 - P)
    P(blank) = omits_right P + omits_wrong (1 - P)

At equal rates a blank says nothing of theta. If `omits_right` is 0, it is a wrong answer.
"""

from .maths import Tensor

LEFT_BLANK = 2  # its mark, beside 1 for right and 0 for wrong
OMISSIONS = ("omits_wrong", "omits_right")


def chance_of_blank(chance_of_wrong: Tensor, omits_wrong: Tensor, omits_right: Tensor) -> Tensor:
    return omits_right + (omits_wrong - omits_right) * chance_of_wrong


def given_blank(chance: Tensor, given_wrong: Tensor, silent: Tensor) -> Tensor:
    """A repeat's chance after a blank, from its `chance` before and that after a wrong answer.

    `silent` is omits_right / P(blank). That share of blanks fall whatever the answer would have been,
    and so tell nothing. The rest are wrong answers.
    """
    return given_wrong + silent * (chance - given_wrong)


def given_an_answer(chance: Tensor, omits_this: Tensor, omits_other: Tensor) -> Tensor:
    """A mark's chance given that there was no blank, from the rates for it and for the other mark."""
    answered_so = (1 - omits_this) * chance
    return answered_so / (answered_so + (1 - omits_other) * (1 - chance))
