# Variations of DISPLIB's problems, from two trains to hundreds. The recipe of dispatch/pretrained.
domain: dispatch
stop: {decisions: 320e3}
network: {kind: attention, hidden: [64, 64], width: 16, heads: 2}

generator:
  problems: ???
  leave_out: ["*_4", "*_8", "*_12", "*_16"]
  late: [0.1, 0.6]
  lateness: [200, 1200]

teacher:
  policy: dispatch/greedy
  acts: [[0, 1], [0.06, 0]]
  imitation: [[0.06, 1], [0.1, 0]]
  ppo: [[0.06, 0], [0.1, 1]]

learning:
  batch_size: 6000
  minibatch_size: 400
  epochs: 3
  gamma: 1
  group_size: 8
  baseline: group
  learning_rate: 1e-3
  final_learning_rate: 5e-5
  entropy: 0.01
  final_entropy: 0.0005

resources: {runners: 0, scenes: 32}

curriculum:
  rehearsal: 0.9
  stages:
    - name: meeting
      scenarios: {only: [smi*, wab*], trains: [2, 4]}
      advance: {decisions: 3e3}
    - name: few
      scenarios:
        - {only: [nor1_critical*, nor2*, nor3*, smi*]}
        - {only: [nor2*, nor3*, nor4_small*, nor5*], trains: [10, 30]}
        - {only: [wab*], trains: [5, 12]}
      advance: {decisions: 270e3}
    - name: whole
      scenarios: {only: [nor1_full*, nor4*, wab_small*]}

validation:
  scenarios: {only: [nor2*, nor3*, smi*, wab_small_2]}
  episodes: 8
  every: 80e3
  baselines: [greedy]
