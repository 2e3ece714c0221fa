"""Every failure that ynnviz reports."""


class Error(Exception):
    """The base of every ynnviz failure."""


class ShapeError(Error, ValueError):
    """Sizes, ranks or axes that do not fit together."""


class DTypeError(Error, TypeError):
    """An element type that the operation cannot take."""


class ArgumentError(Error, ValueError):
    """An argument, name or option that is wrong."""


class FormatError(Error, ValueError):
    """A file that cannot be read or written."""


class UnsupportedError(Error):
    """A valid request that ynnviz cannot carry out."""


class ScheduleError(Error, ValueError):
    """A directive that is illegal."""


class RunError(Error, RuntimeError):
    """A failure that depends on the data, such as an index out of range."""
