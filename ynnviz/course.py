"""Marks the exercises of the course. A wrong answer of any kind gets a hint, and never a traceback.

>>> @check(7, kind=int, hint="Count in twos.")
... def _(number):
...     require(number % 2 == 0, f"{number} is odd.")
...     return "It is even."
Not yet: 7 is odd.
Hint: Count in twos.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ynncore.errors import Error

Marker: TypeAlias = Callable[[Any], str]
"""Tries an answer with `require`, and says what a right one shows."""


class _NotYet(Exception):
    """What is wrong with an answer."""


def check(answer: object, kind: type = object, hint: str = "") -> Callable[[Marker], None]:
    """A decorator that calls its function on the answer at once, and prints the verdict.

    An answer of None, or a function that raises `NotImplementedError`, has not been tried yet.
    """

    def mark(marker: Marker) -> None:
        if answer is None:
            print("Not solved yet.")
            return
        try:
            with warnings.catch_warnings(action="ignore"):
                lesson = marker(_of_kind(answer, kind))
        except (_NotYet, Error) as error:
            fault = str(error)
        except NotImplementedError:
            print("Not solved yet.")
            return
        except Exception as error:
            fault = f"trying your answer raised {type(error).__name__}: {error}"
        else:
            print(f"Right. {lesson}")
            return
        print(f"Not yet: {fault}")
        if hint:
            print(f"Hint: {hint}")

    return mark


def require(condition: object, fault: str) -> None:
    """Ends the check with "Not yet" and `fault`, unless the condition holds."""
    if not condition:
        raise _NotYet(fault)


def require_close(found: ArrayLike, expected: ArrayLike, fault: str, tolerance: float = 1e-4) -> None:
    """Requires the same shape, and no difference over `tolerance` times the largest expected value."""
    found, expected = np.asarray(found), np.asarray(expected)
    require(found.shape == expected.shape, f"the shape is {found.shape}, but must be {expected.shape}.")
    require(np.allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max()), fault)


def _of_kind(answer: object, kind: type) -> object:
    if isinstance(answer, np.generic):
        answer = answer.item()
    require(
        isinstance(answer, kind),
        f"the answer must be of type {kind.__name__}, but yours is of type {type(answer).__name__}.",
    )
    return answer
