# Flatland's own five actions with no interlocking, from one train to hundreds. The recipe of rail/unaided.
domain: rail
options: {control: flatland, rewards: default}
stop: {decisions: 24e6}
network: {hidden: [64, 64]}

generator:
  compact: true
  networks: 100
  single_track: [0.2, 0.8]
  line_length: 2
  speeds: [1, 1/2, 1/3, 1/4]
  malfunction_rate: [0, 1/1000]

learning:
  batch_size: 48_000
  minibatch_size: 2000
  learning_rate: 2e-3
  final_learning_rate: 5e-5
  gamma: 0.999
  gae_lambda: 0.9

resources: {scenes: 128, agents: 5000}

curriculum:
  rehearsal: 0.4
  stages:
    - name: alone
      scenarios: {trains: 1, stations: [2, 5]}
      advance: {score: 0.97, decisions: 100e3}
    - name: meeting
      scenarios: {trains: [2, 10], stations: [2, 5]}
      advance: {score: 0.96, decisions: 1e6}
    - name: busy
      scenarios: {trains: [10, 50], stations: [2, 9]}
      advance: {decisions: 3e6}
    - name: crowded
      scenarios:
        - {trains: [20, 80], stations: [2, 9]}
        - {trains: [60, 100], stations: [7, 25]}
      advance: {decisions: 12e6}
    - name: hundreds
      scenarios:
        - {trains: [20, 80], stations: [2, 9]}
        - {trains: [60, 100], stations: [7, 25]}
        - {trains: [100, 425], stations: [25, 41], networks: 24}

validation:
  scenarios:
    - {trains: 20, stations: 3, network_seed: 1_000_000}
    - {trains: 80, stations: 13, network_seed: 1_000_000}
    - {trains: 200, stations: 29, network_seed: 1_000_000}
  episodes: 8
  every: 12e6
  baselines: [greedy]
