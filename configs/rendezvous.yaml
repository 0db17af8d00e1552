# Ten couriers who are paid only when all stand at the depot: solved in seconds with a curriculum, and never without.
domain: pettingzoo
options:
  env: wayside_envs.rendezvous:Rendezvous
  kwargs: {couriers: 10}
stop: {decisions: 60e3}

network: {hidden: [32]}
learning: {batch_size: 2000, minibatch_size: 250, epochs: 4, learning_rate: 0.005, gamma: 0.9}
resources: {runners: 0, scenes: 16}
curriculum:
  advance: {score: 0.9, window: 100}
  stages:
    - {name: one, scenarios: {kwargs: {couriers: 1}}}
    - {name: three, scenarios: {kwargs: {couriers: 3}}}
    - {name: ten, scenarios: pettingzoo/default}
validation: {episodes: 50}
