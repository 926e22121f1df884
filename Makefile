PYTHON ?= python3
# On Linux, `cpu` or `cuda`: the build of torch that a new environment gets. A Mac has only one.
TORCH ?= cpu
TORCH_VERSION := $(shell sed -n "s/^torch==//p" constraints.txt)
VENV := .venv
BIN := $(VENV)/bin
# setuptools warns of every editable install whose folders are mapped, as ours are.
PIP_INSTALL := PYTHONWARNINGS=ignore:Editable $(BIN)/pip install -q --disable-pip-version-check --no-compile -c constraints.txt
LINKS := build/links
SANITIZED := build/sanitized
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all

# The slowest files stay out of `make test`, so that it takes under ten minutes on two cores.
SLOW := tests/erasure/test_commands.py tests/erasure/test_lifecycle.py tests/pipeline/test_graph.py \
	tests/study/test_images_and_redaction.py

.PHONY: install install-dev install-examples torch demo docs lint
.PHONY: test test-slow test-manual test-examples test-sanitizers test-services test-wheel

ifeq ($(OS),Windows_NT)
$(error unlearnlab does not run on native Windows; install it inside WSL (`wsl --install`))
endif
ifeq ($(filter cpu cuda,$(TORCH)),)
$(error TORCH is "$(TORCH)"; use cpu or cuda)
endif

# Compiling every library is most of pip's work, and Python compiles the modules that it needs as it goes.
# Only where it may not keep the result is that done beforehand. A few libraries hold files that do not compile.
COMPILE := $(if $(PYTHONDONTWRITEBYTECODE),$(BIN)/python -W ignore -m compileall -qq -j 0 -x /tests/ \
	$(VENV)/lib src flows tasks deployments || true)

# The package, and what it needs to run.
install: $(VENV)/installed

# Also the tools for tests, lint and the manual.
install-dev: $(VENV)/installed-dev

# Also what the examples import.
install-examples: $(VENV)/installed-examples

# Makes the environment and gives it torch, unless it has some build of the pinned version.
# The pinned pip installs the rest in half the time of the one that comes with Python 3.11.
# pip finds the CPU build only if it is configured for it. Otherwise uv fetches that build from PyTorch.
torch:
ifeq ($(wildcard $(VENV)/lib/*/site-packages/torch-$(TORCH_VERSION)*.dist-info),)
	$(PYTHON) -m venv $(VENV)
	$(PIP_INSTALL) pip
ifneq ($(shell uname),Linux)
	$(PIP_INSTALL) --no-deps torch
else ifeq ($(TORCH),cuda)
	@echo "Installing torch's CUDA build, which downloads about 3 GB."
	$(PIP_INSTALL) --no-deps torch
else
	@echo "Installing torch's CPU build. For a GPU, remove $(VENV) and run: make install TORCH=cuda"
	@$(PIP_INSTALL) --no-deps torch==$(TORCH_VERSION)+cpu 2>/dev/null \
	|| { $(PIP_INSTALL) uv && $(BIN)/uv pip install --python $(VENV) --torch-backend cpu --no-deps -c constraints.txt torch; } \
	|| { echo "error: torch's CPU build could not be fetched; TORCH=cuda takes pip's own, which also runs on a CPU" >&2; exit 1; }
endif
endif

BUILT_FROM := pyproject.toml constraints.txt setup.py $(wildcard src/unlearnlab/models/kernel/c/*) src/unlearnlab/audit/_ranks.c

# Each of these includes the one before, in one run of pip.
$(VENV)/installed: $(BUILT_FROM) | torch
	$(PIP_INSTALL) -e .
	$(COMPILE)
	touch $@

$(VENV)/installed-dev: $(BUILT_FROM) | torch
	$(PIP_INSTALL) -e ".[dev]"
	$(COMPILE)
	touch $(VENV)/installed $@

$(VENV)/installed-examples: $(BUILT_FROM) | torch
	$(PIP_INSTALL) -e ".[dev,transformers]"
	$(COMPILE)
	touch $(VENV)/installed $(VENV)/installed-dev $@

demo: install
	$(BIN)/unlearnlab run demo

# Builds the manual into build/site.
docs: install-dev
	$(BIN)/mkdocs build --strict

test: install-dev
	$(BIN)/pytest -n 2 --dist loadfile $(addprefix --ignore ,tests/services tests/installed tests/examples tests/manual $(SLOW))

test-slow: install-dev
	$(BIN)/pytest -n 2 --dist loadfile $(SLOW)

# Follows the tutorials word for word.
test-manual: install-dev
	$(BIN)/pytest -n 2 tests/manual

# Runs the notebook, and each example on a few rows. Two of them download a pretrained model.
test-examples: install-examples
	$(BIN)/pytest -n 2 tests/examples

# Runs the kernel's tests on a copy of the package that GCC has built with AddressSanitizer and UBSan.
# Python itself frees little at exit, so leaks are not looked for.
test-sanitizers: install-dev
	rm -rf $(SANITIZED)
	mkdir -p $(SANITIZED)/source
	cp -r pyproject.toml setup.py MANIFEST.in README.md LICENSE src flows tasks deployments $(SANITIZED)/source
	CC=gcc CFLAGS="$(SANITIZERS) -Wall -Wextra -Werror" \
	$(PIP_INSTALL) --no-deps --target $(SANITIZED)/lib $(SANITIZED)/source
	grep -q __asan_init $(SANITIZED)/lib/unlearnlab/models/kernel/_native.abi3.so
	PYTHONPATH=$(SANITIZED)/lib ASAN_OPTIONS=detect_leaks=0 \
	LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
	$(BIN)/pytest --capture=sys tests/models/test_kernel.py tests/audit/test_ranks.py

# Needs `chromium`, SeaweedFS's `weed`, and PostgreSQL's `initdb` and `postgres` on the PATH.
test-services: install-dev
	$(BIN)/pytest -n 2 --dist loadgroup --no-loadscope-reorder tests/services

# Runs the demo from a wheel and from a git URL, on the oldest and the newest Python. Needs `python3.11` and `python3.14`
# on the PATH, or their paths in OLDEST_PYTHON and NEWEST_PYTHON. It downloads torch's CUDA build, about 3 GB.
test-wheel: install-dev
	$(BIN)/pytest tests/installed

# mypy and import-linter do not follow setuptools' package-dir, so they read a folder of links.
lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf $(LINKS)/unlearnlab && mkdir -p $(LINKS)/unlearnlab
	cd $(LINKS)/unlearnlab && ln -s ../../../src/unlearnlab/* ../../../flows ../../../tasks ../../../deployments .
	cd $(LINKS) && ../../$(BIN)/mypy --config-file ../../pyproject.toml unlearnlab $(abspath $(wildcard docs/_generate/*.py))
	cd $(LINKS) && ../../$(BIN)/lint-imports ../../pyproject.toml
