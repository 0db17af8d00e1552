# From one train to hundreds on the ECML 2026 map, with fresh timetables. The recipe of rail/pretrained.
domain: rail
stop: {decisions: 64e6}

generator:
  map: ???
  stations_file: ???
  speeds: [1, 4/5, 3/5, 1/2]
  line_length: [2, 5]
  travel_factor: [1.1, 1.6]
  malfunction_rate: [0, 1/300]
  malfunction_duration: [20, 70]
  departure_delay_rate: 0.1

learning:
  batch_size: 128_000
  minibatch_size: 4000
  gamma: 0.999
  gae_lambda: 0.8
  final_learning_rate: 2e-5
  entropy: 0.005
  final_entropy: 0.0005

resources: {scenes: 64, agents: 12_000}

curriculum:
  rehearsal: 0.4
  stages:
    - name: alone
      scenarios: {trains: 1, speeds: [1], line_length: [2, 4]}
      advance: {score: 0.98, decisions: 250e3}
    - name: meeting
      scenarios:
        - {trains: [10, 30], speeds: [1], line_length: [2, 4], travel_factor: 1.3}
        - {trains: [15, 40], period: [1, 60]}
      advance: {score: 0.99, decisions: 2e6}
    - name: regional
      scenarios:
        - {trains: [40, 150], period: [80, 180], scene: [scene_1, scene_2, scene_3, scene_4]}
        - {trains: [40, 150], period: [100, 200], map: null, stations_file: null, stations: [12, 25]}
      advance: {score: 0.98, decisions: 3e6}
    - name: national
      scenarios:
        - {trains: [50, 200], period: [90, 200], scene: [scene_1, scene_2, scene_3, scene_4, scene_5]}
        - {trains: [200, 532], period: [110, 220], scene: [scene_4, scene_5]}

validation:
  scenarios:
    - {trains: 28, period: 1, travel_factor: 1.15}
    - {trains: 150, period: [110, 170], scene: [scene_2, scene_3, scene_4]}
    - {trains: 300, period: [130, 200]}
  episodes: 24
  every: 8e6
  baselines: [shortest-path, greedy]
