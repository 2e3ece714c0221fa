"""Every rule, in the order in which they are tried on a node."""

from __future__ import annotations

from ynncore.passes.rule import Rule
from ynncore.passes.rules import constants

RULES: tuple[Rule, ...] = (constants.fold_constants,)
