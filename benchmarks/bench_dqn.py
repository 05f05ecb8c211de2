"""DQN on census-encoded by sex: sixteen agents against one, and the paper's full run."""

import statistics
import time

import fairbench as fb
from benchmarks.common import Row, subject

EPISODES = 3
REPEATS = 3


def run() -> list[Row]:
    model, data = subject("census-encoded", "mlp")
    agent = fb.DQN(episodes=EPISODES)

    def step_milliseconds(agents: int) -> float:
        start = time.perf_counter()
        fb.search_lockstep(model, data, agent, seeds=range(agents))
        return 1000 * (time.perf_counter() - start) / (agent.steps * EPISODES)

    timings = [(step_milliseconds(1), step_milliseconds(16)) for _ in range(REPEATS)]
    one, sixteen = map(statistics.median, zip(*timings, strict=True))
    paper = fb.search(model, data, "dqn")
    return [
        {
            "measure": "DQN on mlp: time of 16 agents in lock-step / time of one",
            "value": sixteen / one,
            "at_most": 3.0,
            "detail": f"{sixteen:.2f} and {one:.2f} ms a step, the model's included; "
            f"median of {REPEATS} runs of {agent.steps * EPISODES:,} steps",
        },
        {
            "measure": "DQN with the paper's defaults on mlp: ratio (published: 0.454)",
            "value": paper.ratio,
            "detail": f"{paper.found:,} found, {paper.tests:,} tests, {paper.regions:,} regions; "
            f"{paper.proposals:,} steps, ended by {paper.stopped_by!r} in {paper.seconds:.0f} s",
        },
    ]
