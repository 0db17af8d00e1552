# The robot warehouse RWARE tiny-2ag (pip install rware), where a delivery is rare until many shelves are in demand.
domain: pettingzoo
options: {env: "rware:rware-tiny-2ag-v2"}
stop: {env_steps: 2e6}

transforms:
  observation: [{one_hot: {"0": 10, "1": 11}}]  # The robot's column and row.
learning:
  batch_size: 16000
  minibatch_size: 1000
  epochs: 4
  gamma: 0.99
  gae_lambda: 0.95
  final_learning_rate: 5e-4
  final_entropy: 0.006
resources: {runners: 2, scenes: 32}
curriculum:
  rehearsal: 0.1
  advance: {window: 64}
  stages:
    - {name: many requests, scenarios: {kwargs: {request_queue_size: 24}}, advance: {score: 6}}
    - {name: some requests, scenarios: {kwargs: {request_queue_size: 8}}, advance: {score: 6}}
    - {name: tiny-2ag, scenarios: pettingzoo/default}
validation: {episodes: 20, every: 2e6}
