# From one junction to a city of over 100, on generated networks only. The recipe of signals/pretrained.
domain: signals
stop: {decisions: 12e6}
options: {upstream_share: 0.5}
network: {kind: attention, hidden: [64, 64], width: 16, heads: 2}

generator:
  steps: 90
  networks: 100
  spacing: [40, 500]
  lanes: [1, 3]
  speed: [10, 16]
  pockets: [0, 1]
  turning: [0.03, 0.35]
  phasing: [permissive, permissive, lagging, lagging, protected, split, leading, dual]
  irregularity: [0, 1]
  load: [0.25, 1.0]
  peak: [1, 2]
  bursts: [0, 0.6]
  bikes: [0, 0.3]
  trucks: [0, 0.1]
  buses: [0, 0.03]
  min_green: [5, 7]
  yellow: [3, 5]
  all_red: [0, 2]
  crossings: [0, 0.5]
  exclusive: 0.25
  pedestrians: [5, 200]
  detectors: 0.2
  uncontrolled: 0.1

teacher:
  policy: signals/max-pressure
  acts: [[0, 1], [0.02, 0]]
  imitation: [[0.02, 1], [0.04, 0]]
  ppo: [[0.02, 0], [0.04, 1]]

learning:
  batch_size: 48_000
  minibatch_size: 3000
  epochs: 2
  learning_rate: 2.5e-3
  gamma: 0.985
  gae_lambda: 0.9
  final_learning_rate: 5e-5
  entropy: 0.008
  final_entropy: 0.0005

resources: {scenes: 128, agents: 700}

curriculum:
  rehearsal: 0.8
  stages:
    - name: junction
      scenarios:
        - {rows: 1, columns: 1, networks: 400}
        - {rows: 1, columns: 1, networks: 200, crossings: 1, spacing: 300}
        - {rows: 1, columns: 1, spacing: [150, 400], left_hand: true, sublanes: 1, bikes: [0.3, 0.7], crossings: 0}
        - &unruly
          {rows: [1, 2], columns: [1, 2], spacing: [100, 300], lanes: 1, pockets: 0, phasing: [permissive],
           turning: [0.03, 0.15], irregularity: [0, 0.2], load: [0.6, 1.2], bikes: [0.1, 0.5], trucks: [0, 0.2],
           compliance: [0.4, 1], obstructions: [0, 0.02], emergencies: [0, 0.02], noise: [0, 0.2], crossings: 0,
           detectors: 0, uncontrolled: 1, min_green: 7, yellow: 3, all_red: 0, buses: 0}
      advance: {decisions: 600e3}
    - name: town
      scenarios:
        - {rows: 1, columns: [3, 8], spacing: [30, 400], networks: 150}
        - {rows: [2, 3], columns: [2, 4], networks: 150}
      advance: {decisions: 2e6}
    - name: city
      scenarios:
        - {rows: [2, 3], columns: [2, 4], networks: 150}
        - {rows: 1, columns: [2, 6], spacing: [30, 300], networks: 150}
        - {rows: 1, columns: [1, 3], spacing: [150, 500], networks: 150}
        - &grid {rows: [3, 5], columns: [3, 5], networks: 30, steps: 150, spacing: [180, 420], lanes: 2, speed: [12, 15],
                 pockets: 1, turning: [0.08, 0.22], phasing: [lagging, protected], irregularity: 0, load: [0.7, 1.05],
                 peak: [1.3, 2.2], bursts: 0, yellow: [3, 4], all_red: [0, 1], crossings: 0, detectors: 0.1}
      advance: {decisions: 8e6}
    - name: metropolis
      scenarios:
        - {<<: *grid, rows: [10, 11], columns: 10, networks: 4}
        - {rows: [2, 4], columns: [2, 4], networks: 150}
        - {rows: 1, columns: [2, 6], spacing: [30, 300], networks: 150}
        - {rows: 1, columns: [1, 3], spacing: [150, 500], networks: 150}

validation:
  scenarios: {rows: 3, columns: 3, spacing: [100, 400], load: [0.5, 0.9], network_seed: 1, detectors: 0,
              uncontrolled: 0}
  episodes: 8
  every: 3e6
  baselines: [max-flow]
