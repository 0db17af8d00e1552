domain: signals
stop: {decisions: 20000}
network: {hidden: [2]}
learning: {batch_size: 2000, minibatch_size: 250, epochs: 1}
resources: {runners: 0, scenes: 4}
curriculum: {stages: signals/medium}
validation: {episodes: 2, baselines: [max-pressure]}
