"""Writes the table of rules in docs/reference/optimizer.md: `python -m tests.rule_reference`."""

import re
from pathlib import Path

from ynncore.passes.catalogue import RULES
from ynncore.passes.duplicates import Duplicates

MANUAL = Path(__file__).parents[1] / "docs/reference/optimizer.md"


def with_current_rules(manual):
    rows = "".join(f"| `{rule.name}` | {rule.formula} |\n" for rule in (Duplicates, *RULES))
    return re.sub(r"(\| Rule \| Formula \|\n.*\n)(?:\|.*\n)*", lambda table: table[1] + rows, manual)


if __name__ == "__main__":
    MANUAL.write_text(with_current_rules(MANUAL.read_text(encoding="utf-8")), encoding="utf-8")
