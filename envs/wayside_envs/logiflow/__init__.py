"""LogiFlow's published task: one controller, one move a step, on a supply chain of 12 nodes."""

import gymnasium

from wayside_envs.logiflow.tasks import TASKS

for _task in TASKS:
    gymnasium.register(f"logiflow/{_task}", "wayside_envs.logiflow.env:LogiFlowEnv", kwargs={"task": _task})
