# CPU:  docker build -f docker/Dockerfile --target cpu -t jaxmdp .
# CUDA: docker build -f docker/Dockerfile --target cuda -t jaxmdp:cuda .
FROM python:3.13-slim AS wheel
WORKDIR /source
COPY pyproject.toml README.md ./
COPY jaxmdp jaxmdp
RUN pip wheel --no-deps --wheel-dir /wheel .

FROM python:3.13-slim AS base
ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore
# These stay writable when `docker run --user` names someone else.
ENV XDG_CACHE_HOME=/tmp/cache MPLCONFIGDIR=/tmp/matplotlib
RUN useradd --create-home --uid 1000 jaxmdp && install -d -o jaxmdp /data
COPY --from=wheel /wheel /wheel
WORKDIR /data
ENTRYPOINT ["jaxmdp"]
CMD ["--help"]

# JAX's CUDA wheels bring their own libraries, so only the host's driver is needed.
FROM base AS cuda
ARG CUDA=cuda13
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN pip install "$(echo /wheel/*.whl)[plot,gym,${CUDA}]"
USER 1000

FROM base AS cpu
RUN pip install "$(echo /wheel/*.whl)[plot,gym]"
USER 1000
