"""The live controls round the pictures of `ynnviz.views`, one module for each `explore()`.

Python draws, and the scripts in `views/assets` only show and ask. `worker` keeps a page responsive during
a measurement, and `still` leaves a picture in a saved notebook. `interact` does so for any function.
"""

from ynnviz.widgets.controls import interact

__all__ = ["interact"]
