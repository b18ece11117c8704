PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint proto

demo: .venv/installed
	$(BIN)/fedfire demo

test: .venv/installed
	$(BIN)/python -m compileall -q fedfire deploy
	$(BIN)/pytest -q --numprocesses 2 --dist worksteal

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

proto: .venv/installed
	$(BIN)/python -m grpc_tools.protoc -I. --python_out=. --pyi_out=. fedfire/consensus/wire.proto
	$(BIN)/python -m grpc_tools.protoc -I. --grpc_python_out=. fedfire/peer/service.proto

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info < (3, 15) or sys.exit("fedfire needs Python 3.11 to 3.14; name one, as in: make PYTHON=python3.13")'
	@echo 'Installing into .venv. With torch that is about 6 GB, and takes some minutes.'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
