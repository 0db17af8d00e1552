"""The columns that a batch has beside RLlib's own and a network's inputs."""

import numpy as np

Batch = dict[str, np.ndarray]

SUMMARY = "summary"
AGENTS, AGENT_MASK = "scene_agents", "scene_agent_mask"
"""What a centralized critic reads: the global state, and the latest observations of other agents."""

MEMORY = "memory"
"""What a row's agent remembered before it."""
SEQUENCE_STARTS = "sequence_starts"
"""With a memory, each agent's rows lie together in order, and this marks where a sequence of them begins."""
STEP_SIZES = "step_sizes"
"""In a minibatch of sequences: how many of them, longest first, reach each step."""

LABELS, LABELLED, OWN_CHOICE = "labels", "labelled", "own_choice"
"""With a teacher: its action, whether there is one, and whether the policy itself chose the action that was played."""
