# Flatland's own five actions with no interlocking, from one train to hundreds on crowded networks.
domain: rail
options: {control: flatland, rewards: default}
stop: {decisions: 200e6, minutes: 170}

generator:
  compact: true
  networks: 32
  single_track: [0, 0.5]
  line_length: 2
  speeds: [1, 1/2, 1/3, 1/4]
  malfunction_rate: [0, 1/250]

learning: {gamma: 0.999, gae_lambda: 0.9, entropy: 0.01, final_entropy: 0.001, final_learning_rate: 2e-5}
resources: {scenes: 128, agents: 12_000}

curriculum:
  rehearsal: 0.3
  stages:
    - name: alone
      scenarios: {trains: 1, stations: [2, 5]}
      advance: {score: 0.97, decisions: 300e3}
    - name: meeting
      scenarios: {trains: [2, 10], stations: [2, 5]}
      advance: {score: 0.96, decisions: 3e6}
    - name: busy
      scenarios: {trains: [10, 50], stations: [2, 9]}
      advance: {score: 0.92, decisions: 20e6}
    - name: crowded
      scenarios:
        - {trains: [20, 80], stations: [2, 9]}
        - {trains: [80, 100], stations: [9, 25]}
      advance: {score: 0.88, decisions: 50e6}
    - name: hundreds
      scenarios:
        - {trains: [50, 100], stations: [3, 25]}
        - {trains: [100, 425], stations: [25, 41]}

validation:
  scenarios:
    - {trains: 20, stations: 3, network_seed: 1_000_000}
    - {trains: 80, stations: 13, network_seed: 1_000_000}
    - {trains: 200, stations: 29, network_seed: 1_000_000}
  episodes: 8
  every: 10e6
