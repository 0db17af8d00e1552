domain: logiflow
options: {}
generator: {}
seed: 0
algorithm: mappo
policies: shared
start_from: null
network:
  kind: gru
  class: null
  kwargs: {}
  hidden:
  - 8
  width: 4
  heads: 4
  sequence_length: 16
  critic_agents: 0
transforms:
  observation:
  - clip: 2
  reward:
  - clip: 5
learning:
  batch_size: 1000
  minibatch_size: 250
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
  group_size: 1
  baseline: critic
teacher: null
resources:
  runners: 0
  scenes: 4
  agents: 6000
  learners: 0
  gpu: false
  runner_timeout: 60.0
stop:
  decisions: 4000
  env_steps: null
  minutes: null
curriculum:
  mode: staged
  rehearsal: 0.2
  floor: 0.2
  advance:
    score: null
    window: 200
    decisions: null
  stages: logiflow/medium
validation:
  scenarios: []
  episodes: 1
  every: 1000000
  baselines: []
callbacks: []
