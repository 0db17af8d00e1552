domain: logiflow
stop: {decisions: 4000}
network: {hidden: [2]}
learning: {batch_size: 1000, minibatch_size: 500, epochs: 1}
resources: {runners: 0, scenes: 8}
curriculum: {stages: logiflow/easy}
validation: {episodes: 2, baselines: [pull]}
