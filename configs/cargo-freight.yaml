# From one shipment to the corridor and the supply chain in crisis. The recipe of cargo/pretrained.
domain: cargo
stop: {decisions: 30e6}

options: {market: false}
network: {hidden: [64, 64]}

learning:
  batch_size: 48_000
  minibatch_size: 1500
  epochs: 1
  gamma: 1
  learning_rate: 2e-3
  final_learning_rate: 2e-5
  entropy: 0.005
  final_entropy: 0.0001

resources: {runners: 0, scenes: 24, agents: 12_000}

curriculum:
  # A share of episodes, and the early ones are tiny: under 1% of the decisions are rehearsal.
  rehearsal: 0.6
  stages:
    - name: alone
      scenarios:
        - {network: six-node, shipments: 1, random_weights: true}
        - {shipments: 1, terminals: [5, 12], random_weights: true}
      advance: {decisions: 30e3}
    - name: few
      scenarios:
        - cargo/task_1_time
        - cargo/task_2_cost
        - {network: six-node, random_weights: true}
        - {shipments: [10, 40], terminals: [4, 10], random_weights: true}
      advance: {decisions: 30e3}
    - name: crowded
      scenarios:
        - {network: corridor, shipments: [400, 600], disruptions: [0.5, 1.5]}
        - {network: corridor, shipments: [400, 600], disruptions: 0}
        - cargo/corridor-500-calm
        - cargo/corridor-500
        - {network: corridor, shipments: [400, 600], disruptions: [0, 1]}
        - {network: corridor, shipments: [200, 700], disruptions: [0, 2], random_weights: true}
        - {shipments: [200, 800], terminals: [5, 30], networks: 32, disruptions: [0, 2], random_weights: true}
        - {shipments: [200, 800], terminals: [15, 40], networks: 16, radius: 2, random_weights: true}
        - {network: supply-hard}
        - {network: supply-hard, disruptions: [0.5, 1.5]}
        - {network: supply-medium, random_weights: true}
        - {network: supply-easy}

validation:
  scenarios: [cargo/task_3_multimodal, cargo/corridor-500, cargo/supply-hard]
  episodes: 24
  every: 30e6
  baselines: [greedy, congestion-aware]
