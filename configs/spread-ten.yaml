# Simple Spread (pip install mpe2), on a curriculum from one agent and landmark to ten.
domain: pettingzoo
options:
  env: mpe2.simple_spread_v4
  # Each agent sees its nearest neighbours and landmarks, so that a value means the same at every size.
  kwargs: {N: 10, num_agent_neighbors: 3, num_landmark_neighbors: 3}
stop: {decisions: 600e3}

learning: {batch_size: 6000, minibatch_size: 500, epochs: 8, gamma: 0.95, gae_lambda: 0.8}
resources: {runners: 1, scenes: 20}
curriculum:
  advance: {decisions: 60e3}
  stages:
    - {name: one, scenarios: {kwargs: {N: 1}}}
    - {name: three, scenarios: {kwargs: {N: 3}}}
    - {name: six, scenarios: {kwargs: {N: 6}}}
    - {name: ten, scenarios: pettingzoo/default}
validation: {episodes: 50, every: 300e3}
