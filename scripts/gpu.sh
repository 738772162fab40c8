# Checks and times the library on this machine's GPU, within 8 minutes. --help lists its stages.
# It uses no network and not the development environment, but the PyTorch that is installed.
export PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin OPWRIGHT_BUILD_DIR=$PWD/build/gpu
export PYTHONPATH=$OPWRIGHT_BUILD_DIR/python:$PWD/tests${PYTHONPATH:+:$PYTHONPATH}
"${PYTHON:-python3}" -m devices.gpu.stages "$@"
