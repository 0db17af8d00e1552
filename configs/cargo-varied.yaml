# Two hours on varied networks: imitates the better rule for each at first, and then improves by PPO.
domain: cargo
stop: {minutes: 120}

network: {hidden: [64, 64]}

teacher:
  policy: wayside_envs.cargo.baselines:teacher
  acts: [[0, 1], [0.02, 0]]
  imitation: [[0.03, 1], [0.1, 0]]
  ppo: [[0.02, 0], [0.03, 1]]

learning:
  batch_size: 48_000
  minibatch_size: 1500
  epochs: 1
  gamma: 1
  learning_rate: 2e-3
  final_learning_rate: 2e-5
  entropy: 0.003
  final_entropy: 0.0001

resources: {runners: 0, scenes: 24, agents: 12_000}

curriculum:
  stages:
    - name: varied
      scenarios:
        - {network: six-node, random_weights: true}
        - {shipments: [1, 40], terminals: [4, 12], random_weights: true}
        - {network: corridor, shipments: [400, 600], disruptions: [0.5, 1.5]}
        - {network: corridor, shipments: [400, 600], disruptions: [0, 1]}
        - {network: corridor, shipments: [200, 700], disruptions: [0, 2], random_weights: true}
        - {shipments: [500, 1200], terminals: [15, 40], networks: 24, disruptions: [0, 2]}
        - {shipments: [200, 800], terminals: [5, 30], networks: 24, disruptions: [0, 2], random_weights: true}
        - {shipments: [200, 800], terminals: [15, 40], networks: 16, radius: 2}
        - {network: liner, shipments: [300, 800], terminals: [8, 20], networks: 32, disruptions: [0, 2]}
        - {network: sailings, shipments: [200, 600], terminals: [6, 14], networks: 24, disruptions: [0, 2]}
        - {network: supply-hard}
        - {network: supply-hard, disruptions: [0.5, 1.5]}
        - {network: supply-hard, disruptions: [1, 1.5]}
        - {network: supply-medium, random_weights: true}
        - {network: supply-medium}
        - {network: supply-easy}
        - {network: supply-easy, disruptions: [0, 2]}

validation:
  scenarios:
    - cargo/corridor-500
    - cargo/supply-easy
    - cargo/supply-hard
    - {terminals: 30, shipments: 1000, network_seed: 1}
    - {network: liner, terminals: 16, shipments: 600, network_seed: 1}
  episodes: 48
  every: 40e6
  baselines: [congestion-aware, market]
