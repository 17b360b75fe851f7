# Linted, but never built: this project's CI has no Docker engine.
#   docker build --target gpu -t fvo_ros .      (or --target cpu)
#   docker run --rm --gpus all --network host --ipc host -v fvo-cache:/cache fvo_ros image:=/camera/image_raw
FROM ros:jazzy-ros-base AS base
SHELL ["/bin/bash", "-o", "pipefail", "-c"]
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv --system-site-packages /opt/venv
ENV VIRTUAL_ENV=/opt/venv PATH=/opt/venv/bin:$PATH PIP_NO_CACHE_DIR=1 FVO_CACHE=/cache HF_HOME=/cache/huggingface
WORKDIR /opt/fvo_ws
COPY . src/fvo_ros
# Built once here: the node finds its libraries through VIRTUAL_ENV.
RUN . /opt/ros/jazzy/setup.sh && colcon build
# Engines are built for the GPU at hand, on the first start, and kept here.
VOLUME /cache
ENTRYPOINT ["/bin/bash", "-c", "source /opt/fvo_ws/install/setup.bash && exec ros2 launch fvo_ros fvo.launch.py \"$@\"", "-"]

FROM base AS cpu
RUN src/fvo_ros/scripts/setup-venv.sh /opt/venv

# CUDA and TensorRT come as wheels, so the host needs only its driver and the NVIDIA Container Toolkit.
FROM base AS gpu
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN pip install --no-cache-dir --constraint src/fvo_ros/constraints-numpy1.txt "torch==2.15.*" "torch-tensorrt==2.15.*" \
    && src/fvo_ros/scripts/setup-venv.sh /opt/venv
