# A head, two workers and TensorBoard on one machine. See docs/cluster.md.
name: wayside

x-node: &node
  image: wayside:0.3.0
  pull_policy: never
  init: true
  shm_size: 2gb
  environment:
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it to a long random text, such as the output of openssl rand -hex 32}

x-worker: &worker
  <<: *node
  command: ray start --block --address=head:6379 --num-cpus=${WORKER_CPUS:-2} --object-store-memory=1000000000
  restart: on-failure
  depends_on:
    head: {condition: service_healthy}

services:
  head:
    <<: *node
    build:
      context: ..
      dockerfile: docker/Dockerfile
      args:
        TORCH_INDEX: ${TORCH_INDEX:-}
    # The head offers no CPU to runners, since the job's own process learns here.
    command: ray start --block --head --port=6379 --num-cpus=0 --dashboard-host=0.0.0.0 --object-store-memory=1000000000
    ports: ["127.0.0.1:8265:8265"]
    volumes: ["results:/home/wayside/wayside-results"]
    healthcheck:
      test: wget --quiet --output-document=- http://127.0.0.1:8265/api/gcs_healthz
      interval: 5s
      start_period: 60s

  worker:
    <<: *worker
    deploy: {replicas: 2}

  gpu-worker:
    <<: *worker
    profiles: [cuda]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

  tensorboard:
    image: wayside:0.3.0
    pull_policy: never
    init: true
    command: tensorboard --logdir=wayside-results --host=0.0.0.0 --port=6006
    ports: ["127.0.0.1:6006:6006"]
    volumes: ["results:/home/wayside/wayside-results:ro"]
    depends_on: [head]

volumes:
  results:
