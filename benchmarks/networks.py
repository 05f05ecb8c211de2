"""`certify` against FairQuant on its own networks: python -m benchmarks.networks FOLDER.

The folder has NAME.npz for each network, with `low` and `high`, the integer bounds of its inputs,
and `weight0`, `bias0` and so on. Its fairquant.csv has the columns network, protected (the input's
position), fairquant_undecided and fairquant_cpu_seconds. Times are CPU seconds on one thread.
"""

import argparse
import threading
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

import fairbench as fb
from fairbench.core.run import watching


def subject(file: Path, protected: int) -> tuple[fb.Model, fb.Dataset]:
    """The network, and a table whose levels are all whole numbers within its bounds."""
    saved, layers = np.load(file), []
    for depth in range(sum(name.startswith("weight") for name in saved.files)):
        weights = {name: torch.tensor(saved[f"{name}{depth}"]) for name in ("weight", "bias")}
        layers += [torch.nn.Linear(*reversed(weights["weight"].shape)), torch.nn.ReLU()]
        layers[-2].load_state_dict(weights)
    ends = pd.DataFrame([saved["low"], saved["high"]]).add_prefix("x")
    ends.iloc[:, protected] = [0, 1]
    levels = {name: range(low, high + 1) for name, (low, high) in ends.items()}
    data = fb.Dataset(ends, protected=ends.columns[protected], levels=levels)
    network = torch.nn.Sequential(*layers[:-1], torch.nn.Sigmoid())
    return fb.Model(network, data, columns=list(ends)), data


def measure(model: fb.Model, data: fb.Dataset, seconds: float, rival: float) -> dict[str, Any]:
    """The bounds after so many CPU seconds, and when they became as close as `rival`."""
    stop, start, reached = threading.Event(), time.process_time(), []

    def listen(progress: Any) -> None:
        spent, counts = time.process_time() - start, progress.counts
        if counts.get("upper", 1) - counts.get("lower", 0) <= rival:
            reached.append(spent)
        if spent > seconds:
            stop.set()

    with watching(listen, stop):
        result = fb.certify(model, data, max_seconds=1e6)
    hits = pd.Series(dtype=bool)
    for seed in range(4):  # a larger sample than the certificate's, which may have none
        rows = data.space.decode(data.space.sample(50_000, np.random.default_rng(seed)))
        first, second = (model.predict(rows.assign(**{data.protected[0]: v})) for v in (0, 1))
        hits = pd.concat([hits, pd.Series(first != second)])
    bounds = {"lower": result.lower, "upper": result.upper, "sampled": hits.mean()}
    return bounds | {"seconds to its width": min(reached, default=np.nan)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="the networks; by default all")
    parser.add_argument("--seconds", type=float, default=30)
    arguments = parser.parse_args()
    rivals = pd.read_csv(arguments.folder / "fairquant.csv", index_col="network")
    torch.set_num_threads(1)
    rows: dict[str, dict[str, Any]] = {}
    for name, rival in rivals.loc[arguments.names or rivals.index].iterrows():
        model, data = subject(arguments.folder / f"{name}.npz", rival.protected)
        if not rows:
            fb.certify(model, data, max_seconds=1)  # loads the compiled code
        row = measure(model, data, arguments.seconds, rival.fairquant_undecided)
        row["times narrower"] = rival.fairquant_undecided / (row["upper"] - row["lower"])
        rows[name] = row | {"its seconds": rival.fairquant_cpu_seconds}
        print(name, *(f"{key} {value:.4g}," for key, value in rows[name].items()), flush=True)
    table = pd.DataFrame(rows).T
    gains, sampled = table["times narrower"], table["sampled"]
    useful = (table["lower"] >= sampled / 10) & (sampled > 0)
    sooner = table["its seconds"] / table["seconds to its width"]
    print(f"Times narrower: least {gains.min():.3g}, median {gains.median():.3g}")
    print(f"A lower bound of a tenth of the sampled share: {useful.sum()} of {len(table)}")
    print(f"Times sooner to FairQuant's width: median {sooner.fillna(0).median():.3g}")


if __name__ == "__main__":
    main()
