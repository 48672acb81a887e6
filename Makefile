# Each target sets up what it needs, and is quick the second time.

PYTHON ?= python3
VENV ?= .venv
BUILD ?= build/dev
JOBS ?= $(shell nproc)

python := $(VENV)/bin/python
# Idle threads of OpenMP and OpenBLAS spin, on the cores that the other tests need.
pytest := KERNFOLD_BUILD_DIR=$(abspath $(BUILD)) OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1 \
  $(python) -m pytest -q --durations=15 $(if $(ALL),--all)
ccache := $(if $(shell command -v ccache),CMAKE_CXX_COMPILER_LAUNCHER=ccache)

.PHONY: demo test faults lint benchmark build sanitize fuzz wheel clean
.PHONY: test-python test-cpp test-sm80 test-sm70 test-oldest-torch test-programs

demo: build
	@scripts/nvrtc_for_gpu.sh $(python)
	$(python) examples/demo.py --picture build/mean_shift.png

# ALL=1 runs the whole of each sweep, of which only a sample runs otherwise: docs/testing.md.
test: test-python test-cpp test-sm80 test-sm70

test-python: test-programs
	$(python) scripts/plant_faults.py --check
	$(pytest) --numprocesses $(JOBS) --dist worksteal
	$(pytest) --numprocesses $(JOBS) --dist worksteal --emulate=90

# These are niced, like the linters, so under `make -j` they take the time that the others leave.
test-cpp: test-programs
	nice $(BUILD)/tests/kernfold_tests

test-sm80 test-sm70: test-sm%: test-programs
	nice env $(pytest) --emulate=$* $(if $(ALL),--numprocesses $(JOBS))

# The same module, with the oldest PyTorch in front of the environment's. scripts/test_versions.sh
# runs more tests, and other versions.
oldest_torch := $(VENV)/torch-2.4.0
test-oldest-torch: build $(oldest_torch)/done
	nice env PYTHONPATH=$(abspath $(oldest_torch)) $(pytest) tests/pytorch \
	  -k 'not inductor and not test_torch_processes'

test-programs: build $(VENV)/requirements-dev.done
	cmake --build $(BUILD) --parallel $(JOBS)

faults: build $(VENV)/requirements-dev.done
	cmake --build $(BUILD) --parallel $(JOBS) --target emulated_gpu
	KERNFOLD_BUILD_DIR=$(abspath $(BUILD)) $(python) scripts/plant_faults.py

lint: build $(VENV)/requirements-dev.done
	@scripts/system_packages.sh lint
	nice scripts/lint.sh $(VENV) $(BUILD) $(JOBS)

benchmark: build $(VENV)/requirements-dev.done
	$(python) -m pip install --quiet pykeops==2.3
	$(python) benchmarks/run.py
	$(python) benchmarks/cpu.py
	$(python) benchmarks/local.py
	$(python) benchmarks/neighbour_gradients.py
	$(python) benchmarks/language.py
	$(python) benchmarks/far_field.py
	$(python) benchmarks/jobs.py
	$(python) benchmarks/waiting.py
	$(python) benchmarks/jax_call.py
	$(python) benchmarks/streaming.py
	$(python) benchmarks/sweep.py build/sweep.csv --picture build/sweep.png
	$(python) benchmarks/sweep.py build/sweep_high.csv --picture build/sweep_high.png --high

# The library, the command, and the Python package as an editable install.
build: $(VENV)/requirements-build.done
	@echo "Building kernfold in $(BUILD)"
	@$(ccache) $(python) -m pip install --quiet --no-build-isolation --no-deps --editable . \
	  --config-settings=build-dir=$(BUILD) \
	  --config-settings='build.targets=_core;kernfold_command' \
	  --config-settings=build.tool-args=-j$(JOBS) \
	  --config-settings=cmake.define.KERNFOLD_BUILD_TESTS=ON \
	  --config-settings=cmake.define.KERNFOLD_WERROR=ON

SANITIZERS ?= address,undefined
sanitize:
	@scripts/system_packages.sh build
	$(ccache) cmake -S . -B build/sanitize -G Ninja -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS="-O1 -g1" \
	  -DKERNFOLD_BUILD_TESTS=ON -DKERNFOLD_SANITIZE=$(SANITIZERS)
	cmake --build build/sanitize --parallel $(JOBS) --target kernfold_tests
	ASAN_OPTIONS=protect_shadow_gap=0 build/sanitize/tests/kernfold_tests

FUZZ_SECONDS ?= 600
fuzz:
	@scripts/system_packages.sh build fuzz
	$(ccache) cmake -S . -B build/fuzz -G Ninja -DCMAKE_C_COMPILER=clang-19 -DCMAKE_CXX_COMPILER=clang++-19 \
	  -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS="-O1 -g1" -DKERNFOLD_BUILD_TESTS=ON \
	  -DKERNFOLD_SANITIZE=address,undefined,fuzzer-no-link
	cmake --build build/fuzz --parallel $(JOBS) --target fuzz_parser
	mkdir -p build/fuzz/corpus
	build/fuzz/tests/fuzz_parser -max_total_time=$(FUZZ_SECONDS) -max_len=400 -timeout=60 \
	  -artifact_prefix=build/fuzz/ build/fuzz/corpus

wheel:
	scripts/build_wheel.sh

clean:
	rm -rf build dist

$(python):
	@scripts/system_packages.sh build
	$(PYTHON) -m venv $(VENV)

# One pip at a time, even under `make -j`.
$(VENV)/requirements-dev.done: | build

$(oldest_torch)/done: | $(VENV)/requirements-dev.done
	nice $(python) -m pip install --quiet --no-compile --no-warn-conflicts --upgrade --target $(@D) torch==2.4.0
	@touch $@

$(VENV)/%.done: %.txt | $(python)
	@scripts/system_packages.sh build
	@echo "Installing into $(VENV):" $$(grep -v '^#' $<)
	@$(python) -m pip install --quiet --requirement $<
	@touch $@
