"""Pins: seeded calls whose results are kept, to show that a change to the code changes no result.

    python -m benchmarks.pins list [PREFIX ...]
    python -m benchmarks.pins record FOLDER [PREFIX ...] [--code CHECKOUT]
    python -m benchmarks.pins check FOLDER [PREFIX ...] [--code CHECKOUT]

`--code` runs these pins on the fairbench of another checkout, which need not have them. So record
with `--code` and a checkout of the last release, and check without it. The bundled data are the
installed ones in both cases. Floats are compared exactly, so both must run on one machine and in
one environment.

`check` fails if a figure differs or a pin raises. Changed wording passes; `--wording` lists it.
Pins use only the documented interface, and no time limit that can bind.
"""
