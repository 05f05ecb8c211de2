"""Training, inference, proofs and lock-step DQN on a CUDA GPU, against the machine's CPU."""

import copy
from collections.abc import Callable, Iterator
from functools import partial

import pandas as pd
import torch

import fairbench as fb
from benchmarks.common import Row, race, subject

NETWORKS = {"the default mlp": (64, 32, 16, 8, 4), "three layers of 1,024": (1024,) * 3}
AGENTS = {
    "1 agent, the paper's": (1, {"episodes": 2}),
    "16 agents, the paper's": (16, {"episodes": 2}),
    "16 agents, two layers of 256": (16, {"episodes": 1, "steps": 200, "hidden": (256, 256)}),
}
DEVICES = ("cpu", "cuda")


def gain(measure: str, cpu: Callable[[], object], gpu: Callable[[], object]) -> Row:
    slow, fast = race(cpu, gpu, repeats=3)
    detail = f"{slow:.3g} s and {fast:.3g} s on an {torch.cuda.get_device_name()}"
    return {"measure": f"{measure}: CPU time / GPU time", "value": slow / fast, "detail": detail}


def run() -> Iterator[Row]:
    if not torch.cuda.is_available():
        print("Not measured: torch finds no CUDA GPU.")
        return
    small, data = subject("census-encoded", "mlp")
    rows = pd.concat([data.features] * 4)
    for name, hidden in NETWORKS.items():
        train = partial(fb.train, data, "mlp", hidden=hidden, epochs=2)
        yield gain(f"Training {name}", *(partial(train, device=device) for device in DEVICES))
        gpu = train(device="cuda")
        models = copy.deepcopy(gpu).set_params(model__device="cpu"), gpu
        yield gain(f"predict, {name}", *(partial(model.predict, rows) for model in models))
        yield gain(f"Frontier, {name}", *(partial(fb.search, model, data) for model in models))
        cpu, cuda = (fb.certify(models[0], data, max_seconds=30, device=d) for d in DEVICES)
        yield {
            "measure": f"certify for 30 s, {name}: width on the CPU / on the GPU",
            "value": (cpu.upper - cpu.lower) / (cuda.upper - cuda.lower),
        }
    for name, (count, settings) in AGENTS.items():
        search = partial(fb.search_lockstep, small, data, seeds=range(count))
        yield gain(
            f"DQN, {name}", *(partial(search, fb.DQN(device=d, **settings)) for d in DEVICES)
        )
