# Optuna and ASHA over a rail curriculum's thresholds, stage sizes and rehearsal: up to 16 core-hours.
base: rail-quick
set:
  stop: {minutes: 10}
  resources.runners: 0
space:
  curriculum.stages.0.advance.score: {uniform: [0.8, 1]}
  curriculum.stages.1.advance.score: {uniform: [0.8, 1]}
  curriculum.stages.1.advance.decisions: {log_uniform: [300e3, 10e6], whole: true}
  curriculum.stages.1.scenarios.trains:
    choice: {few: [3, 10], some: [5, 25], many: [15, 50]}
  curriculum.rehearsal: {uniform: [0, 0.5]}
search: optuna
samples: 48
seeds: [0, 1]
scheduler: asha
