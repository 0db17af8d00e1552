# From two trains that meet to 300, on generated lines only.
domain: dispatch
stop: {decisions: 3e6}
network: {kind: attention, hidden: [64, 64], width: 16, heads: 2}

generator: {running_time: [150, 800], release_time: [0, 300], supplement: [0, 0.15], late: [0.1, 0.6]}

teacher:
  policy: dispatch/greedy
  acts: [[0, 1], [0.02, 0]]
  imitation: [[0.02, 1], [0.04, 0]]
  ppo: [[0.02, 0], [0.04, 1]]

learning:
  batch_size: 8000
  minibatch_size: 500
  epochs: 3
  gamma: 1
  group_size: 8
  baseline: group
  learning_rate: 1e-3
  final_learning_rate: 5e-5
  entropy: 0.005
  final_entropy: 0.0005

resources: {scenes: 32}

curriculum:
  stages:
    - name: meeting
      scenarios: {trains: 2, stations: [3, 6], load: 2, double_track: 0}
      advance: {decisions: 5e3}
    - name: few
      scenarios: {trains: [3, 10], stations: [4, 12], load: [0.5, 1.2], double_track: [0, 0.5], on_track: [0, 0.6]}
      advance: {decisions: 1.5e6}
    - name: line
      scenarios: {trains: [10, 40], stations: [8, 24], load: [0.4, 0.9], double_track: [0, 0.8], on_track: [0, 0.5]}
      advance: {decisions: 1e6}
    - name: day
      scenarios: {trains: [100, 300], stations: [10, 30], load: [0.3, 0.7], double_track: [0.3, 1]}

validation:
  scenarios: [dispatch/medium, dispatch/freight]
  episodes: 16
  every: 500e3
  baselines: [first-come, greedy]
