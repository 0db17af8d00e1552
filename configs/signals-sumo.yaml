# Tunes signals/pretrained to one SUMO network in 20 minutes: trains in our simulator, and picks the checkpoint in SUMO.
domain: signals
start_from: signals/pretrained
stop: {minutes: 18}

options: {variety: 0.5, upstream_share: 0.5, spillback_share: 1, neighbour_share: 0.5}

# The critic starts afresh, so it learns alone at first. Nothing is imitated.
teacher: {policy: signals/max-flow, imitation: 0, ppo: [[0.06, 0], [0.08, 1]]}

learning:
  batch_size: 32_000
  minibatch_size: 2000
  epochs: 3
  gamma: 0.995
  gae_lambda: 0.85
  final_learning_rate: 2e-5
  entropy: 0.03
  final_entropy: 0.001

resources: {scenes: 64, agents: 1000}

curriculum:
  stages:
    - name: network
      scenarios: ???

validation:
  episodes: 2
  every: 5e6
  baselines: [max-flow]
