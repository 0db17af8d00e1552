# Level-Based Foraging (pip install lbforaging): two agents can lift food only together.
domain: pettingzoo
options: {env: "lbforaging:Foraging-8x8-2p-2f-coop-v3"}
stop: {env_steps: 1.5e6, minutes: 4.5}

transforms:
  reward: [{share: 1}]
learning: {batch_size: 8000, minibatch_size: 500, epochs: 4, gamma: 0.97, gae_lambda: 0.9}
resources: {runners: 2, scenes: 32}
curriculum: {stages: pettingzoo/default}
validation: {episodes: 200, every: 600e3}
