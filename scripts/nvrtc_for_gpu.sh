#!/usr/bin/env bash
# On a machine with a GPU, installs into the given Python an NVRTC that suits its driver.
set -euo pipefail

driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null | head -n 1) || exit 0
[[ $driver =~ ^[0-9]+\. ]] || exit 0
"$1" -m kernfold doctor >/dev/null 2>&1 && exit 0

# NVRTC 12 serves every GPU from Maxwell on, under drivers from 525.
package=nvidia-cuda-nvrtc-cu12
((${driver%%.*} >= 525)) || package=nvidia-cuda-nvrtc-cu11
echo "Installing $package, the CUDA compiler for driver $driver"
"$1" -m pip install --quiet "$package"
