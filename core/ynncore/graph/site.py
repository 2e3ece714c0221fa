"""Where a node was written: its line of source, its PyTorch module, and what its file called it."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

_LONGEST_TEXT = 200
_QUOTED_PATH = re.compile(r"""(["'])(?:[A-Za-z]:|~)?[/\\][^"']*[/\\]""")


@dataclass(frozen=True)
class SourceLine:
    """One line of a program. It holds no absolute path, so it can go into pages and pickles."""

    file: str
    number: int
    text: str

    @classmethod
    def at(cls, path: str, number: int, text: str) -> SourceLine:
        """
        >>> print(SourceLine.at("/home/ada/net.py", 12, "  x = x + np.load('/home/ada/b.npy')"))
        net.py:12: x = x + np.load('…/b.npy')
        >>> SourceLine.at("/env/lib/site-packages/timm/models/resnet.py", 7, "").file
        'timm/models/resnet.py'
        """
        return cls(_short_path(path), number, _QUOTED_PATH.sub(r"\1…/", text.strip()[:_LONGEST_TEXT]))

    def __str__(self) -> str:
        place = f"{self.file}:{self.number}"
        return f"{place}: {self.text}" if self.text else place


def _short_path(path: str) -> str:
    """An installed file's path from its package down, and any other file's name alone."""
    path = path.replace("\\", "/")
    if "/ipykernel_" in path or "ipython-input-" in path:
        return "cell"
    _, is_installed, inside = path.rpartition("-packages/")
    return inside.lstrip("/") if is_installed else path.rpartition("/")[2]


@dataclass(frozen=True)
class Site:
    """What is known of an authored node's source. A rewritten node has that of its first origin."""

    line: SourceLine | None = None
    module: str | None = None
    """The innermost PyTorch module that ran it, as `named_modules` calls it. The root is ""."""
    module_class: str | None = None
    call: int = 0
    """Which call of that module it belongs to, counted from 0."""
    is_result: bool = False
    """Whether that module is a single layer, and the node gives its result."""
    file_name: str | None = None
    """The node's name in its file, where it is shown under another."""
    file_tensors: tuple[tuple[str, str], ...] = ()
    """The same for its results and constants: pairs of a name in the file and the name shown."""

    def within(self, scope: str) -> Site:
        """The site of the node's copy in a call named `scope`."""
        tensors = tuple((f"{scope}/{old}", f"{scope}/{shown}") for old, shown in self.file_tensors)
        return replace(self, file_name=self.file_name and f"{scope}/{self.file_name}", file_tensors=tensors)
