"""Record the pins, or check the code against a record."""

import argparse
import importlib
import json
import os
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path

from benchmarks import pins


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.pins",
        description=pins.__doc__,
        formatter_class=argparse.RawTextHelpFormatter,
    )
    commands = parser.add_subparsers(dest="command", required=True)
    for name in ("list", "record", "check"):
        command = commands.add_parser(name)
        if name != "list":
            command.add_argument("folder", type=Path)
        command.add_argument("prefixes", nargs="*", metavar="PREFIX")
        command.add_argument("--code", type=Path, default=Path(__file__).parents[2])
        command.add_argument("--wording", action="store_true", help="list changed wording too")
    args = parser.parse_args()
    code, prefixes = args.code.resolve(), tuple(args.prefixes or [""])
    if not (code / "fairbench").is_dir():
        parser.error(f"{code} is no checkout of fairbench")

    # Both must precede the first import of NumPy and fairbench. Threads change a sum's rounding.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    sys.path.insert(0, str(code))
    for module in ("individual", "texts", "groups", "studies"):
        importlib.import_module(f"benchmarks.pins.{module}")
    from benchmarks.pins.subjects import PINS

    chosen = {name: call for name, call in sorted(PINS.items()) if name.startswith(prefixes)}
    if unknown := [p for p in prefixes if not any(name.startswith(p) for name in chosen)]:
        parser.error(f"no pin starts with {', '.join(unknown)}")
    if args.command == "list":
        print(*chosen, sep="\n")
        return 0

    print(f"Code: {code}")
    failed = run(
        chosen, args.folder.resolve(), record=args.command == "record", wording=args.wording
    )
    # An editable install supplies, from its own checkout, a subpackage that this one lacks.
    for name, loaded in list(sys.modules.items()):
        file = getattr(loaded, "__file__", None) if name.startswith("fairbench.") else None
        if file and not Path(file).is_relative_to(code):
            print(f"FOREIGN {name} was imported from {file}")
            failed.append(name)
    print(f"{len(chosen)} pins, {len(failed)} failed")
    return 1 if failed else 0


def run(
    chosen: dict[str, Callable[[], object]], folder: Path, *, record: bool, wording: bool
) -> list[str]:
    """Run each pin in an empty working folder, and return the names of those that failed."""
    from benchmarks.pins.snapshot import Snapshot

    failed, reworded, seconds = [], [], Counter[str]()
    for name, call in chosen.items():
        file, start = folder / f"{name}.json", time.process_time()
        try:
            with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
                now = Snapshot.of(call)
            if record:
                folder.mkdir(parents=True, exist_ok=True)
                file.write_text(json.dumps(vars(now), indent=0), encoding="utf-8")
            else:
                then = Snapshot(**json.loads(file.read_text(encoding="utf-8")))
                reworded += [f"  {name}{line}" for line in now.reworded_since(then)]
                if lines := now.changed_since(then):
                    print(f"DIFFERS {name}", *lines, sep="\n  ", flush=True)
                    failed.append(name)
        except Exception:
            print(f"RAISED {name}\n{traceback.format_exc(-3)}", flush=True)
            failed.append(name)
        seconds[name.split(".")[0]] += time.process_time() - start
    if wording and reworded:
        print("Wording that differs, which fails no pin:", *reworded, sep="\n")
    print("CPU seconds:", ", ".join(f"{area} {spent:.0f}" for area, spent in seconds.items()))
    return failed


if __name__ == "__main__":
    sys.exit(main())
