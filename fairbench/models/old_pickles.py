"""Opening the pickles of fairbench's first release.

Its `Model` had other attributes, and held a backend: `backends.Estimator`, `backends.Function`, or
one from a module that is gone. That is read only for its attributes, and the model gets a new one.
"""

import sys
from types import ModuleType
from typing import Any


class _Retired:
    """Takes the attributes of an object whose class is gone."""


def provide_retired_modules() -> None:
    """Let pickle find the classes that old files name."""
    for name, kind in {"machines": "RadialMachine", "torch_backend": "TorchModule"}.items():
        module = ModuleType(f"fairbench.models.{name}")
        setattr(module, kind, _Retired)
        sys.modules[module.__name__] = module


def migrated(state: dict[str, Any]) -> dict[str, Any]:
    """A pickled `Model`'s attributes, as they are today."""
    if "_backend" not in state:
        return state
    # Imported here, since this module is loaded with the package.
    from fairbench.models.backends import backend_for
    from fairbench.models.deciders import TableDecider

    old, stated_classes = vars(state["_backend"]), state["_stated_classes"]
    backend = backend_for(state["model"], old["columns"])
    backend.passes = old.get("passes", backend.passes)
    backend.notes = state["_strange"]
    if "_kind" in old:  # what a torch module's first call had settled
        vars(backend)["gives"] = old["_kind"]
    decider = TableDecider(
        backend, state["_table_classes"], stated_classes, state["threshold"], state["pos_label"]
    )
    decider.classes = state["_classes"]
    return {name: state[name] for name in ("model", "threshold", "pos_label", "_protected")} | {
        "name": backend.name,
        "backend": backend,
        "decider": decider,
        "record": state["_record"],
        "stated_classes": stated_classes,
        "labels_stated": stated_classes is not None,
        "_columns": state["_names"],
        "max_queries": None,
        "batch_size": None,
        "random": False,
        "needs_answers": False,
        "cuts_target": False,
    }
