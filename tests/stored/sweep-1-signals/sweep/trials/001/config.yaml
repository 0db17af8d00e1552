domain: signals
options:
  upstream_share: 0.0
  neighbour_share: 0.0
  engine: fast
  referee: sumo
  variety: 0.0
generator: {}
seed: 0
algorithm: mappo
policies: shared
start_from: null
network:
  hidden:
  - 2
learning:
  batch_size: 2000
  minibatch_size: 250
  epochs: 1
  learning_rate: 0.01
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
  scenes: 4
  agents: 6000
  learners: 0
  gpu: false
stop:
  decisions: 20000
  minutes: null
curriculum:
  mode: staged
  rehearsal: 0.2
  floor: 0.2
  advance:
    score: null
    window: 200
    decisions: null
  stages: signals/medium
validation:
  scenarios: []
  episodes: 2
  every: 1000000
  baselines:
  - max-pressure
