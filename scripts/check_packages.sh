#!/usr/bin/env bash
# Installs kernfold in each way that a user can, and runs the README's example outside the checkout.
#
#   scripts/check_packages.sh [python] [wheel] [sdist] [git] [no-llvm]     all four by default
#
# The wheel is the one that scripts/build_wheel.sh left in dist/. The others are made from HEAD, and
# the two that build take minutes.
set -euo pipefail
cd "$(dirname "$0")/.."

python=${1:-python3}
ways=("${@:2}")
[ ${#ways[@]} -gt 0 ] || ways=(wheel sdist git no-llvm)
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

awk '/^```python$/ { inside = 1; next } inside && /^```$/ { exit } inside' "${EXAMPLE_PAGE:-README.md}" \
  >"$scratch/example.py"
if [ ! -s "$scratch/example.py" ]; then
  echo "${EXAMPLE_PAGE:-README.md} has no Python example to run." >&2
  exit 1
fi
cd "$scratch"
git clone --quiet "$checkout" source

install() { venv/bin/python -m pip install --quiet --disable-pip-version-check "$@"; }

# With nothing on the PATH, so no compiler or toolkit can be leant on.
run_example() {
  if grep -q 'import torch' example.py; then install torch; fi
  local bare=(env -i PATH=/nonexistent KERNFOLD_CACHE_DIR="$scratch/venv/cache")
  "${bare[@]}" venv/bin/python example.py
  "${bare[@]}" venv/bin/kernfold exec -- venv/bin/python -c \
    'import importlib.metadata, numpy, pykeops
assert importlib.metadata.version("pykeops") == "2.3"
assert pykeops.numpy.Vi(numpy.ones((3, 1))).sum(0).item() == 3'
}

for way in "${ways[@]}"; do
  echo "== $way"
  "$python" -m venv --clear venv
  case $way in
    wheel)
      install numpy
      install --no-index --find-links "$checkout/dist" --only-binary :all: kernfold
      run_example
      ;;
    sdist)
      install build
      venv/bin/python -m build --sdist --outdir sdist source >sdist.log 2>&1 || { cat sdist.log; exit 1; }
      install sdist/*.tar.gz
      run_example
      ;;
    git)
      install "git+file://$scratch/source"
      run_example
      ;;
    no-llvm)
      install cmake ninja
      if CC=$(command -v cc) CXX=$(command -v c++) install ./source \
        --config-settings=cmake.define.CMAKE_IGNORE_PATH="${PATH//:/;};/usr/bin;/bin" \
        --config-settings=cmake.define.CMAKE_MAKE_PROGRAM="$scratch/venv/bin/ninja" >log 2>&1; then
        echo "The install went through, although LLVM was hidden." >&2
        exit 1
      fi
      grep 'apt-get install llvm' log || { cat log; exit 1; }
      ;;
    *)
      echo "Expected wheel, sdist, git or no-llvm, got $way." >&2
      exit 2
      ;;
  esac
done
echo "Every check passed."
