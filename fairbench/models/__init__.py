"""Models: the adapter that every call applies, and `train`."""

from fairbench.models.old_pickles import provide_retired_modules

provide_retired_modules()
