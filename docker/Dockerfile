# From the repository's root:
#   docker build --file docker/Dockerfile --tag wayside:0.3.0 .
#   docker build --file docker/Dockerfile --target serve --tag wayside-serve:0.3.0 .
FROM python:3.11-slim-bookworm AS node

# KubeRay probes a node's health with wget. libsumo links to the others, even without a window.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends wget libatomic1 libexpat1 libgl1 libx11-6 libxext6 libxrender1 \
    && rm -rf /var/lib/apt/lists/*

# Where torch comes from. PyTorch's index of CPU builds gives the small image, and one of its CUDA indexes gives that
# version of CUDA. Without one, pip takes its usual build, which runs on CPUs and brings CUDA along on Linux.
ARG TORCH_INDEX=""
RUN PIP_INDEX_URL="$TORCH_INDEX" pip install --no-cache-dir torch==2.13.0
RUN --mount=type=bind,target=/source,rw pip install --no-cache-dir "/source[sumo]" \
    && python -c "import libsumo"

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

# It listens on all of the container's addresses, and so starts only if WAYSIDE_TOKEN is set.
FROM node AS serve
USER 0:0
RUN --mount=type=bind,target=/source,rw pip install --no-cache-dir "/source[serve]"
USER 1000:1000
EXPOSE 8000
HEALTHCHECK --start-period=120s CMD ["wget", "--quiet", "--output-document=-", "http://127.0.0.1:8000/health"]
ENTRYPOINT ["wayside", "serve", "--host", "0.0.0.0"]
CMD ["logiflow"]

# The last stage is what a build without --target gives.
FROM node
