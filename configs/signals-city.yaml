# From one junction to towns of any shape, on generated networks only. The recipe of signals/pretrained.
domain: signals
stop: {decisions: 3e6}
network: {hidden: [64, 64]}

generator:
  steps: 180
  networks: 100
  spacing: [40, 500]
  lanes: [1, 3]
  speed: [10, 16]
  pockets: [0, 1]
  turning: [0.03, 0.35]
  phasing: [permissive, lagging, lagging, protected, split, leading, dual]
  irregularity: [0, 1]
  load: [0.3, 1.05]
  peak: [1, 2]
  bursts: [0, 0.6]
  bikes: [0, 0.2]
  trucks: [0, 0.1]

learning:
  batch_size: 32_000
  minibatch_size: 2000
  epochs: 2
  learning_rate: 2e-3
  gamma: 0.99
  gae_lambda: 0.8
  final_learning_rate: 5e-5
  entropy: 0.01
  final_entropy: 0.001

resources: {scenes: 96, agents: 1000}

curriculum:
  rehearsal: 0.3
  stages:
    - name: junction
      scenarios:
        - {rows: 1, columns: 1, networks: 400}
        - &unruly
          {rows: [1, 2], columns: [1, 2], spacing: [100, 300], lanes: 1, pockets: 0, phasing: [permissive],
           turning: [0.03, 0.15], irregularity: [0, 0.2], load: [0.6, 1.1], bikes: [0.1, 0.5], trucks: [0, 0.2],
           compliance: [0.4, 1], obstructions: [0, 0.02], emergencies: [0, 0.02], noise: [0, 0.2]}
      advance: {decisions: 200e3}
    - name: town
      scenarios:
        - {rows: 1, columns: [3, 8], spacing: [30, 400], networks: 200}
        - {rows: [2, 3], columns: [2, 4], networks: 200}
        - {rows: [3, 4], columns: [3, 4], spacing: [150, 450], lanes: [1, 2], pockets: [0.7, 1], turning: [0.08, 0.25],
           phasing: [lagging, protected], irregularity: [0, 0.2], load: [0.7, 1.1], bursts: 0}

validation:
  scenarios: {rows: 2, columns: 3, network_seed: 1}
  episodes: 6
  every: 1e6
  baselines: [max-pressure]
