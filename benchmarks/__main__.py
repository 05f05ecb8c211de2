"""Run the benchmarks, all or those named, and print each figure beside its target."""

import argparse
import importlib
import operator
import os
import pkgutil
import platform
from pathlib import Path


def main() -> None:
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    names = [m.name.removeprefix("bench_") for m in modules if m.name.startswith("bench_")]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"among {', '.join(names)}")
    chosen = parser.parse_args().names or names
    if unknown := set(chosen) - set(names):
        parser.error(f"no benchmark {', '.join(unknown)}; choose from {', '.join(names)}")
    print(f"{platform.system()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for name in chosen:
        print(f"\n## {name}\n\n| Measure | Value | Target | Detail |\n|---|---|---|---|")
        for row in importlib.import_module(f"benchmarks.bench_{name}").run():
            value, target = row["value"], ""
            for key, holds in (("at_most", operator.le), ("at_least", operator.ge)):
                if key in row:
                    outcome = "met" if holds(value, row[key]) else "MISSED"
                    target = f"{key.replace('_', ' ')} {row[key]:,g}: {outcome}"
            shown = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
            print(
                f"| {row['measure']} | {shown} | {target} | {row.get('detail', '')} |", flush=True
            )


if __name__ == "__main__":
    main()
