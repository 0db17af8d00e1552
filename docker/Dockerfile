# From the repository's root:
#   docker build --file docker/Dockerfile --tag wayside:0.1.0 .
FROM python:3.11-slim-bookworm

# KubeRay probes a node's health with wget.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends wget \
    && rm -rf /var/lib/apt/lists/*

# Where torch comes from. PyTorch's index of CPU builds gives the small image, and one of its CUDA indexes gives that
# version of CUDA. Without one, pip takes its usual build, which runs on CPUs and brings CUDA along on Linux.
ARG TORCH_INDEX=""
RUN PIP_INDEX_URL="$TORCH_INDEX" pip install --no-cache-dir torch==2.13.0
RUN --mount=type=bind,target=/source,rw pip install --no-cache-dir /source

# Ray's head asks the cloud's metadata addresses who hosts it, unless it finds this file.
RUN useradd --create-home --uid 1000 wayside \
    && echo '{}' >/home/wayside/ray_bootstrap_config.yaml \
    && install --directory --owner wayside --group wayside /home/wayside/wayside-results

ENV NUMBA_CACHE_DIR=/home/wayside/.cache/numba \
    RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=""
USER 1000:1000
WORKDIR /home/wayside
CMD ["wayside", "--help"]
