# From one junction to towns of any shape, on generated networks only. The recipe of signals/pretrained.
domain: signals
stop: {decisions: 26e6}
options: {upstream_share: 0.5}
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
  batch_size: 64_000
  minibatch_size: 4000
  epochs: 2
  learning_rate: 2.5e-3
  gamma: 0.99
  gae_lambda: 0.93
  final_learning_rate: 2e-5
  entropy: 0.008
  final_entropy: 0.0005

resources: {scenes: 96, agents: 700}

curriculum:
  rehearsal: 0.8
  stages:
    - name: junction
      scenarios:
        - {rows: 1, columns: 1, networks: 400}
        - {rows: [1, 2], columns: [1, 2], spacing: [100, 300], lanes: 1, pockets: 0, phasing: [permissive],
           turning: [0.03, 0.15], irregularity: [0, 0.2], load: [0.6, 1.1], bikes: [0.1, 0.5], trucks: [0, 0.2],
           compliance: [0.4, 1], obstructions: [0, 0.02], emergencies: [0, 0.02], noise: [0, 0.2]}
      advance: {decisions: 200e3}
    - name: town
      scenarios:
        - {rows: 1, columns: [3, 8], spacing: [30, 400], networks: 200}
        - {rows: [2, 3], columns: [2, 4], networks: 200}
      advance: {decisions: 800e3}
    - name: city
      scenarios: {rows: [4, 6], columns: [4, 6], networks: 50, steps: 240, spacing: [180, 420], lanes: 2, speed: [12, 15],
                  pockets: 1, turning: [0.08, 0.22], phasing: [lagging, protected], irregularity: 0, load: [0.7, 1.05],
                  peak: [1.3, 2.2], bursts: 0, bikes: [0.05, 0.3], trucks: [0.03, 0.15]}

validation:
  scenarios: {rows: 3, columns: 3, spacing: [150, 400], load: [0.6, 0.9], network_seed: 1}
  episodes: 8
  every: 7e6
  baselines: [max-pressure]
