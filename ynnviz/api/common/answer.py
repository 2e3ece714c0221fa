"""Text that is shown as it is."""


class Answer(str):
    """Lines that a notebook shows without quotes."""

    def __repr__(self) -> str:
        return str(self)
