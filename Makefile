# Shortcuts for the CMake build. See the README.
BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
MAKEFLAGS += --no-print-directory

# Examples are built for the GPU that is here, or else for an H100 or H200.
GPU := $(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | sed -n '1s/^\([0-9]*\)\.\([0-9]\)$$/\1\2/p')
SOURCES = $(shell git ls-files --cached --others --exclude-standard '*.cpp' '*.cc' '*.hpp' '*.cu' '*.cuh')
LINTERS = PATH="$(CURDIR)/.deps/lint/bin:$$PATH" PYTHONPATH="$(CURDIR)/.deps/lint"

.PHONY: all configure everything demo test sanitize benchmark package install format lint clean

all: configure
	cmake --build "$(BUILD)" -j $(JOBS) --target gridfit_cli

configure:
	@scripts/bootstrap
	cmake -S . -B "$(BUILD)" --log-level=WARNING -DCMAKE_CUDA_ARCHITECTURES=$(or $(GPU),90) $(CMAKE_FLAGS)

everything: configure
	cmake --build "$(BUILD)" -j $(JOBS)

demo: all
	cmake --build "$(BUILD)" -j $(JOBS) --target example_photo
	@scripts/demo "$(BUILD)"

test:
	@scripts/bootstrap --test
	@$(MAKE) everything
	ctest --test-dir "$(BUILD)" --output-on-failure -j $(JOBS)

sanitize: export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)
sanitize:
	@scripts/bootstrap
	cmake --workflow address
	cmake --workflow thread

benchmark: everything
	"$(BUILD)/benchmarks/measure"
	"$(BUILD)/examples/band_cholesky"
	"$(BUILD)/benchmarks/loops"
	"$(BUILD)/examples/crossover"
	python3 benchmarks/loops_torch.py
	python3 benchmarks/sweep/peer.py "$(BUILD)/bin/gridfit" $(MATMUL)
	python3 benchmarks/sweep/replay.py "$(BUILD)/bin/gridfit" $(SPACES)
	"$(BUILD)/benchmarks/scale"

package: all
	cmake --build "$(BUILD)" --target package

install: all
	cmake --install "$(BUILD)" --prefix "$(PREFIX)"

format:
	@scripts/bootstrap --lint
	$(LINTERS) clang-format -i $(SOURCES)
	$(LINTERS) ruff format --no-cache .

# clang-tidy needs a compile command for each file.
lint:
	@scripts/bootstrap --lint
	$(LINTERS) ruff check --no-cache .
	$(LINTERS) ruff format --no-cache --check .
	$(LINTERS) mypy --strict --ignore-missing-imports --cache-dir "$(BUILD)-lint/mypy" benchmarks
	$(LINTERS) clang-format --dry-run --Werror $(SOURCES)
	cmake -S . -B "$(BUILD)-lint" --log-level=WARNING -DGRIDFIT_UNITY_BUILD=OFF
	printf '%s\n' $(filter %.cpp,$(SOURCES)) | $(LINTERS) xargs -P $(JOBS) -n 1 clang-tidy -p "$(BUILD)-lint" --quiet \
	  --extra-arg=--gcc-install-dir="$(dir $(shell $(CXX) -print-libgcc-file-name))"

clean:
	rm -rf "$(BUILD)"
