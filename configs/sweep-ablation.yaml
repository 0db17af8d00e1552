# Curriculum or none, PPO or MAPPO, on rail: three seeds each, with one minute of training a trial.
base: rail-quick
set:
  stop: {minutes: 1}
  resources.runners: 0
space:
  curriculum.stages:
    grid:
      curriculum: $curriculum.stages
      none: [$curriculum.stages.-1]
  algorithm: {grid: [ppo, mappo]}
seeds: [0, 1, 2]
rounds: 2
