PYTHON ?= python3
CPU_VLLM := .venv-vllm
PEERS := .venv-peers

.PHONY: install quickstart test lint test-vllm test-ray benchmark

quickstart: install
	.venv/bin/cqgen run --out runs/quickstart

test: install
	.venv/bin/pytest

lint: install
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# The tests that need a real vLLM engine, on a CPU build in an environment of its own.
test-vllm: $(CPU_VLLM)/.installed
	$(CPU_VLLM)/bin/pytest -m vllm

test-ray: install
	.venv/bin/pytest -m ray

benchmark: install $(PEERS)/.installed
	.venv/bin/python eval/benchmark.py --peers-python $(PEERS)/bin/python --out runs/benchmark

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --constraint constraints.txt --editable ".[dev,ray]"
	touch $@

# vLLM pins some libraries below constraints.txt, so only the model stack is held to it.
$(CPU_VLLM)/.installed: pyproject.toml constraints.txt tests/install_vllm_cpu.py
	$(PYTHON) -m venv $(CPU_VLLM)
	$(CPU_VLLM)/bin/python tests/install_vllm_cpu.py --editable ".[dev]" \
		$$(grep -E '^(torch|transformers|peft|trl|datasets|accelerate)==' constraints.txt)
	touch $@

$(PEERS)/.installed: eval/benchmarks/peers/requirements.txt constraints.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install --quiet --constraint constraints.txt --requirement $<
	touch $@
