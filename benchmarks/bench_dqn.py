"""DQN on census-encoded by sex: what compiling, the delay and lock-step gain, and a full run."""

from functools import partial

import fairbench as fb
from benchmarks.common import Row, race, subject

STEPS = 1000  # of the agents that ask at every step


def run() -> list[Row]:
    model, data = subject("census-encoded", "mlp")
    search = partial(fb.search_lockstep, model, data)
    short = partial(fb.DQN, episodes=STEPS // 500, delay=1)
    calls = [
        partial(search, short(device="cpu:0"), seeds=[0]),
        partial(search, short(), seeds=[0]),
        partial(search, short(), seeds=range(16)),
    ]
    torch, one, sixteen = (1000 * seconds / STEPS for seconds in race(*calls, repeats=3))
    paper = fb.search(model, data, "dqn")
    default = 1000 * paper.seconds / paper.proposals
    return [
        {
            "measure": "DQN on mlp: time of a step with torch and delay=1 / by default",
            "value": torch / default,
            "at_least": 10.0,
            "detail": f"{torch:.3f} and {default:.3f} ms, the model's included",
        },
        {
            "measure": "DQN on mlp with delay=1: time of 16 agents in lock-step / time of one",
            "value": sixteen / one,
            "at_most": 3.0,
            "detail": f"{sixteen:.2f} and {one:.2f} ms a step; median of 3 runs of {STEPS:,} steps",
        },
        {
            "measure": "DQN with its defaults on mlp: ratio (published: 0.454)",
            "value": paper.ratio,
            "detail": f"{paper.found:,} found, {paper.tests:,} tests, {paper.regions:,} regions; "
            f"{paper.proposals:,} steps, ended by {paper.stopped_by!r} in {paper.seconds:.0f} s",
        },
    ]
