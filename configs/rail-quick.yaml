# A rail policy in under five minutes on two cores, from generated networks alone.
domain: rail
stop: {decisions: 14e6, minutes: 4.25}
learning: {gamma: 0.999, gae_lambda: 0.8, entropy: 0.005, final_entropy: 0.0005, final_learning_rate: 2e-5}

generator:
  stations: [8, 20]
  single_track: [0.1, 0.6]
  networks: 24
  malfunction_rate: [0, 1/300]
  departure_delay_rate: 0.1

curriculum:
  stages:
    - name: alone
      scenarios: {trains: [1, 2], stations: 6, networks: 8}
      advance: {score: 0.98, decisions: 300e3}
    - name: meeting
      scenarios: {trains: [5, 25], travel_factor: [1.1, 1.3]}
      advance: {score: 0.99, decisions: 2e6}
    - name: crowded
      scenarios:
        - {trains: [10, 60], travel_factor: [1.1, 1.3]}
        - trains: [20, 150]
          period: [80, 160]
          speeds: [1, 4/5, 3/5, 1/2]
          line_length: [2, 6]
          travel_factor: [1.05, 1.5]

validation:
  scenarios: [rail/small, rail/medium, rail/large]
  episodes: 8
  every: 4e6
