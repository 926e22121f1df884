PYTHON ?= python3
BIN := .venv/bin
LINKS := build/links
SANITIZED := build/sanitized
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all

# The slowest files stay out of `make test`, so that it takes under ten minutes on two cores.
SLOW := tests/erasure/test_commands.py tests/erasure/test_lifecycle.py tests/pipeline/test_graph.py \
	tests/study/test_images_and_redaction.py

.PHONY: install demo docs test test-slow test-manual test-examples test-sanitizers test-services test-wheel lint

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt setup.py $(wildcard src/unlearnlab/models/kernel/c/*) src/unlearnlab/audit/_ranks.c
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e ".[dev]"
	touch $@

demo: install
	$(BIN)/unlearnlab run demo

# Builds the manual into build/site.
docs: install
	$(BIN)/mkdocs build --strict

test: install
	$(BIN)/pytest -n 2 --dist loadfile $(addprefix --ignore ,tests/services tests/installed tests/examples tests/manual $(SLOW))

test-slow: install
	$(BIN)/pytest -n 2 --dist loadfile $(SLOW)

# Follows the tutorials word for word.
test-manual: install
	$(BIN)/pytest -n 2 tests/manual

# Runs the notebook, and each example on a few rows. Two of them download a pretrained model.
test-examples: install
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e ".[transformers]"
	$(BIN)/pytest -n 2 tests/examples

# Runs the kernel's tests on a copy of the package that GCC has built with AddressSanitizer and UBSan.
# Python itself frees little at exit, so leaks are not looked for.
test-sanitizers: install
	rm -rf $(SANITIZED)
	mkdir -p $(SANITIZED)/source
	cp -r pyproject.toml setup.py MANIFEST.in README.md LICENSE src flows tasks deployments $(SANITIZED)/source
	CC=gcc CFLAGS="$(SANITIZERS) -Wall -Wextra -Werror" \
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --no-compile --target $(SANITIZED)/lib $(SANITIZED)/source
	grep -q __asan_init $(SANITIZED)/lib/unlearnlab/models/kernel/_native.abi3.so
	PYTHONPATH=$(SANITIZED)/lib ASAN_OPTIONS=detect_leaks=0 \
	LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
	$(BIN)/pytest --capture=sys tests/models/test_kernel.py tests/audit/test_ranks.py

# Needs `chromium`, SeaweedFS's `weed`, and PostgreSQL's `initdb` and `postgres` on the PATH.
test-services: install
	$(BIN)/pytest -n 2 --dist loadfile tests/services

# Installs a wheel into a new environment, and follows the manual there.
test-wheel: install
	$(BIN)/pytest tests/installed

# mypy and import-linter do not follow setuptools' package-dir, so they read a folder of links.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf $(LINKS)/unlearnlab && mkdir -p $(LINKS)/unlearnlab
	cd $(LINKS)/unlearnlab && ln -s ../../../src/unlearnlab/* ../../../flows ../../../tasks ../../../deployments .
	cd $(LINKS) && ../../$(BIN)/mypy --config-file ../../pyproject.toml unlearnlab $(abspath $(wildcard docs/_generate/*.py))
	cd $(LINKS) && ../../$(BIN)/lint-imports ../../pyproject.toml
