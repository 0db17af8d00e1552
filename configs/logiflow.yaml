# LogiFlow's three tasks side by side. The recipe of logiflow/pretrained.
domain: logiflow
algorithm: ppo
stop: {decisions: 2e6}

network: {hidden: [64, 64]}

learning:
  batch_size: 32_000
  minibatch_size: 1000
  gamma: 1
  gae_lambda: 0.9
  entropy: 0.02
  final_entropy: 0.001

resources: {runners: 0, scenes: 256}

curriculum:
  stages:
    - name: all
      scenarios: [logiflow/easy, logiflow/medium, logiflow/hard]

validation:
  episodes: 30
  every: 250e3
  baselines: [pull]
