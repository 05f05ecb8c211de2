"""DQN on census-encoded by sex: sixteen agents in lock-step against one, and many walkers."""

import statistics
import time

import fairbench as fb

EPISODES = 3
REPEATS = 3


def run() -> list[dict]:
    data, _ = fb.load("census-encoded", protected="sex").split()
    model = fb.train(data, "mlp")
    agent = fb.DQN(episodes=EPISODES)

    def step_milliseconds(agents: int) -> float:
        start = time.perf_counter()
        fb.search_lockstep(model, data, agent, seeds=range(agents))
        return 1000 * (time.perf_counter() - start) / (agent.steps * EPISODES)

    timings = [(step_milliseconds(1), step_milliseconds(16)) for _ in range(REPEATS)]
    one, sixteen = map(statistics.median, zip(*timings, strict=True))
    tuned = fb.search(model, data, fb.DQN.tuned(), max_tests=100_000)
    return [
        {
            "measure": "DQN on mlp: time of 16 agents in lock-step / time of one",
            "value": sixteen / one,
            "at_most": 3.0,
            "detail": f"{sixteen:.2f} and {one:.2f} ms a step, the model's included; "
            f"median of {REPEATS} runs of {agent.steps * EPISODES:,} steps",
        },
        {
            "measure": "DQN.tuned() on mlp: ratio in 100,000 tests",
            "value": tuned.ratio,
            "detail": f"{tuned.found:,} found in {tuned.regions:,} regions, {tuned.seconds:.1f} s",
        },
    ]
