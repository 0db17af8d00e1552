# Four short rail trainings, two at a time on two cores: two learning rates and two batch sizes.
base: rail-quick
set:
  stop: {minutes: 0.7}
  resources.runners: 0
  validation.episodes: 4
  validation.baselines: [greedy]
space:
  learning.learning_rate: {grid: [3e-4, 2e-3]}
  learning.batch_size: {grid: [8000, 32000]}
rounds: 2
