# Simple Spread from PettingZoo's particle environments (pip install mpe2): three agents cover three landmarks.
domain: pettingzoo
options:
  env: mpe2.simple_spread_v4
  kwargs: {N: 3}
stop: {decisions: 600e3}

learning: {batch_size: 6000, minibatch_size: 500, epochs: 8, gamma: 0.95, gae_lambda: 0.8}
resources: {runners: 1, scenes: 20}
curriculum: {stages: pettingzoo/default}
validation: {episodes: 100, every: 200e3}
