base: small.yaml
space:
  learning.learning_rate: {grid: [0.01]}
rounds: 2
parallel: 1
