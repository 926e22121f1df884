PYTHON ?= python3
BIN := .venv/bin
LINKS := build/links

.PHONY: install demo test test-services test-wheel lint

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e ".[dev]"
	touch $@

demo: install
	$(BIN)/unlearnlab run demo

test: install
	$(BIN)/pytest -n 2 --dist loadfile --ignore tests/services --ignore tests/installed

# Needs `chromium` and SeaweedFS's `weed` on the PATH.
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
	cd $(LINKS) && ../../$(BIN)/mypy --config-file ../../pyproject.toml -p unlearnlab
	cd $(LINKS) && ../../$(BIN)/lint-imports ../../pyproject.toml
