#!/usr/bin/env bash
# Makes a virtual environment with fvo_ros, the given extras and, where it can be had, ROS 2. Needs no root.
# A PyTorch, OpenCV, ONNX Runtime or NumPy 1 that the environment already sees is left as it is.
# usage: [PYTHON=COMMAND] [ROS_WHEELS=jazzy|kilted|none] setup-venv.sh DIR [EXTRAS]
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD
venv=$(realpath -m "$1")
python=$venv/bin/python
pip=("$python" -m pip install --quiet --disable-pip-version-check)
has() { "$python" -c "import importlib.util as u, sys; sys.exit(not u.find_spec('$1'))"; }

# A sourced ROS 2 needs its own Python and the system's packages. On a Jetson, those hold the GPU's libraries too.
if [ ! -x "$python" ]; then
  base=python$(<.python-version)
  [ -z "${ROS_DISTRO:-}" ] && "$base" -V >/dev/null 2>&1 || base=python3
  [ "$base" != python3 ] || cd / # where pyenv does not see .python-version
  "${PYTHON:-$base}" -m venv ${ROS_DISTRO:+--system-site-packages} "$venv"
  cd "$root"
fi
if "$python" -c "import numpy, sys; sys.exit(numpy.__version__ >= '2')" 2>/dev/null; then
  pip+=(--constraint constraints-numpy1.txt)
fi
touch "$venv/COLCON_IGNORE"

if ! has torch && [ "$(uname -sm)" = "Linux x86_64" ] && ! nvidia-smi >/dev/null 2>&1; then
  echo "No NVIDIA GPU: installing the CPU build of PyTorch."
  "${pip[@]}" torch --retries 1 --index-url https://download.pytorch.org/whl/cpu 2>/dev/null ||
    echo "Its index cannot be reached: taking the usual build, which is several GB."
fi
echo "Installing fvo_ros${2:+[$2]} in $venv."
"${pip[@]}" --no-deps --use-pep517 --editable .
"$python" scripts/requirements.py "${2:-}" >"$venv/requirements.txt"
"${pip[@]}" --requirement "$venv/requirements.txt" "setuptools<80" # the newest that colcon takes

if [ -n "${ROS_DISTRO:-}" ]; then
  echo "Using the sourced ROS 2 $ROS_DISTRO."
elif [ "${ROS_WHEELS:-}" = none ]; then
  echo "Going on without ROS, as asked."
elif ! "$python" -c "import platform as p, sys
sys.exit((p.system(), p.machine()) != ('Linux', 'x86_64') or sys.version_info >= (3, 15))"; then
  echo "The ROS 2 wheels need x86-64 Linux and Python 3.14 or older: going on without ROS."
elif ! command -v g++ >/dev/null; then
  echo "Generating tf2_msgs for the ROS 2 wheels needs g++: going on without ROS."
elif ! has tf2_msgs; then
  echo "Installing the ROS 2 wheels."
  "${pip[@]}" --requirement "scripts/ros-wheels-${ROS_WHEELS:-jazzy}.txt" "setuptools>=77.0.3,<80"
  command -v cmake >/dev/null || "${pip[@]}" "cmake<4"
  export AMENT_PREFIX_PATH=$venv PATH=$PATH:$venv/bin
  {
    cmake -S scripts/tf2_msgs -B "$venv/build-tf2" -DCMAKE_PREFIX_PATH="$venv" -DCMAKE_INSTALL_PREFIX="$venv" \
      -DPython3_EXECUTABLE="$python" -DBUILD_TESTING=OFF -DCMAKE_BUILD_TYPE=Release &&
      cmake --build "$venv/build-tf2" --target install
  } >"$venv/tf2_msgs.log" 2>&1 || { tail -n 30 "$venv/tf2_msgs.log"; exit 1; }
fi
