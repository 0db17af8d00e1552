domain: pettingzoo
options:
  env: pettingzoo.classic.rps.rps:env
  kwargs: {}
generator: {}
seed: 0
algorithm: mappo
policies: shared
start_from: null
network:
  hidden:
  - 16
learning:
  batch_size: 300
  minibatch_size: 100
  epochs: 2
  learning_rate: 0.001
  final_learning_rate: 0.0001
  gamma: 0.995
  gae_lambda: 0.95
  clip: 0.2
  entropy: 0.01
  final_entropy: 0.001
  value_weight: 0.5
  max_gradient_norm: 0.5
resources:
  runners: 0
  scenes: 2
  agents: 6000
  learners: 0
  gpu: false
stop:
  decisions: 600
  minutes: null
curriculum:
  mode: staged
  rehearsal: 0.2
  floor: 0.2
  advance:
    score: null
    window: 200
    decisions: null
  stages:
  - name: a
    scenarios:
    - pettingzoo/default
    advance:
      score: null
      window: 200
      decisions: null
validation:
  scenarios: []
  episodes: 2
  every: 1000000
  baselines: null
