# Describes the `serve` target of docker/Dockerfile, which runs `wayside serve logiflow`. See docs/serving.md.
spec_version: 1
name: wayside
version: 0.3.0
type: space
runtime: fastapi
port: 8000
validation:
  reward:
    range: [0.0, 1.0]
    floor_margin: 0.1
  resources:
    cpu: 1.0
    memory_mb: 1024
    disk_mb: 512
    episode_timeout_s: 900.0
  capabilities:
    verifier:
      kind: reward_channel
  types:
    tags: [transport, logistics]
