# From one junction to a city of over 100, on generated networks only, in three hours on two cores.
domain: signals
stop: {minutes: 175}
options: {upstream_share: 0.5, spillback_share: 1, neighbour_share: 0.3, linear_delay: 40}
network: {kind: attention, hidden: [128, 128], width: 32, heads: 2}

generator:
  steps: 150
  networks: 400
  lanes: [1, 3]
  speed: [9, 17]
  pockets: [0, 1]
  turning: [0.03, 0.35]
  phasing: [permissive, permissive, permissive, lagging, lagging, protected, split, leading, dual]
  irregularity: [0, 1]
  joined: [0, 0.6]
  load: [0.15, 1.0]
  peak: [1, 1.8]
  bursts: [0, 0.5]
  bikes: [0, 0.2]
  trucks: [0, 0.1]
  buses: [0, 0.03]
  pushy: [0.3, 1]
  min_green: [5, 7]
  yellow: [3, 5]
  all_red: [0, 2]
  crossings: [0, 0.3]
  exclusive: 0.25
  pedestrians: [5, 200]
  detectors: 0.15
  uncontrolled: 0.08

teacher:
  policy: signals/max-pressure
  acts: [[0.004, 1], [0.008, 0]]
  imitation: [[0.008, 1], [0.012, 0]]
  ppo: [[0.008, 0], [0.012, 1]]

learning:
  batch_size: 64_000
  minibatch_size: 4000
  epochs: 3
  learning_rate: 1.2e-3
  final_learning_rate: 2e-5
  gamma: 0.995
  gae_lambda: 0.85
  entropy: 0.03
  final_entropy: 0.001

resources: {scenes: 128, agents: 700}

curriculum:
  # Rehearsal counts episodes, and a large network has many more decisions in one. In the last stage, single junctions,
  # streets, towns, busy districts and the largest grids each give a good part of the decisions.
  rehearsal: 0.95
  advance: {decisions: 1e6}
  stages:
    - name: junction
      scenarios: &junction {rows: 1, columns: 1, spacing: [100, 500], networks: 1500, steps: 300, crossings: 0}
    - name: everyone
      scenarios:
        - {<<: *junction, networks: 500, crossings: 1}
        - {<<: *junction, networks: 500, left_hand: true, sublanes: 1, bikes: [0.3, 0.7]}
        - {rows: [1, 2], columns: [1, 2], spacing: [100, 300], lanes: 1, pockets: 0, phasing: [permissive], steps: 100,
           turning: [0.03, 0.15], irregularity: [0, 0.2], load: [0.6, 1.3], peak: [1, 3], bikes: [0.1, 0.5],
           trucks: [0, 0.2], compliance: [0.4, 1], obstructions: [0, 0.02], emergencies: [0, 0.02], noise: [0, 0.2],
           crossings: 0, detectors: 0, uncontrolled: 1, min_green: 7, yellow: 3, all_red: 0, buses: 0, pushy: 0}
    - name: street
      scenarios:
        - &close {rows: 1, columns: [2, 4], spacing: [80, 400], close_pairs: 0.65, joined: 0.15, turning: [0.05, 0.5],
                  phasing: [permissive, permissive, lagging, lagging, leading, protected], load: [0.25, 0.9], steps: 240}
        - &street {rows: 1, columns: [4, 9], spacing: [50, 350], close_pairs: 0.1, side_streets: [0, 0.6], load: [0.15, 0.8],
                   yellow: [3, 4], all_red: [0, 1]}
    - name: town
      scenarios:
        - &town {rows: 2, columns: [2, 5], spacing: [30, 400], side_streets: [0, 0.4], load: [0.15, 0.9]}
        - {rows: [1, 2], columns: [2, 3], spacing: [100, 500], lanes: [1, 2], load: [0.1, 0.6], yellow: 3, all_red: 0}
    - name: district
      scenarios:
        - &busy {rows: [1, 2], columns: [3, 6], spacing: [45, 300], lanes: [2, 4], side_streets: [0, 0.5],
                 joined: [0.5, 1], load: [0.7, 1.15], phasing: [permissive, permissive, lagging, protected, leading], steps: 180}
        - &grid {rows: [1, 4], columns: [3, 5], networks: 100, steps: 180, spacing: [180, 420], lanes: 2, speed: [12, 15],
                 pockets: 1, turning: [0.08, 0.22], phasing: [lagging, protected], irregularity: 0, load: [0.7, 1.05],
                 peak: [1.3, 2.2], bursts: 0, bikes: [0, 0.3], trucks: [0, 0.15], buses: 0, pushy: 0, yellow: [3, 4],
                 all_red: 0, crossings: 0, detectors: 0.05, uncontrolled: 0}
    - name: city
      scenarios: [{<<: *grid, rows: [10, 11], columns: 10, networks: 12, steps: 150}, *junction, *close, *street, *town, *busy]

validation:
  scenarios:
    - {<<: [&held_out {network_seed: 1, detectors: 0, uncontrolled: 0, steps: 120}, *junction]}
    - {<<: [*held_out, *close]}
    - {<<: [*held_out, *street]}
    - {<<: [*held_out, *busy]}
    - {<<: [*held_out, *grid]}
  episodes: 12
  every: 20e6
  baselines: [max-flow]
