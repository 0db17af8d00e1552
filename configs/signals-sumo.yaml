# Tunes signals/pretrained to one SUMO network: trains in our simulator, and picks the checkpoint in SUMO.
domain: signals
start_from: signals/pretrained
stop: {decisions: 12e6, minutes: 18}

options: {variety: 0.5, upstream_share: 0.2, neighbour_share: 0.5}
network: {kind: attention, hidden: [64, 64], width: 16, heads: 2}

learning:
  batch_size: 16_000
  minibatch_size: 2000
  gamma: 0.985
  gae_lambda: 0.9
  final_learning_rate: 2e-5
  entropy: 0.02
  final_entropy: 0.001

resources: {scenes: 64, agents: 1000}

curriculum:
  stages:
    - name: network
      scenarios: ???

validation:
  episodes: 2
  every: 4e6
  baselines: [max-flow]
