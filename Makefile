PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
export ORT_DISABLE_TELEMETRY := 1

# Two real model files, and the tests of a few operators.
DEMO := hf:Xenova/all-MiniLM-L6-v2/onnx/model.onnx hf:Xenova/all-MiniLM-L6-v2/onnx/model_quantized.onnx \
	'onnx-ops:add*' 'onnx-ops:col2im*' 'onnx-ops:reduce_max*' 'onnx-ops:resize_upsample*'
# A wrong answer of the GPU's program, and an operator that does not compile for the GPU. Both are right on the CPU target.
DEMO_EMULATED := onnx-ops:resize_upsample_sizes_nearest onnx-ops:averagepool_1d_dilations_same_upper

.PHONY: demo install test lint bench docs generator-table lock

demo: install
	@$(BIN)/migraphx-triage install-ref --gpu || $(BIN)/migraphx-triage install-ref || \
		echo "Going on without Debian's MIGraphX, on the best backend that works."
	@mkdir -p out && echo 'limits: {rest-minutes: 0} # to be quick' >out/demo.yml
	$(BIN)/migraphx-triage run $(DEMO) --config out/demo.yml --out out/demo
	@$(BIN)/migraphx-triage run $(DEMO_EMULATED) --backend migraphx-gpu-emulated \
		--config out/demo.yml --out out/demo-gpu --issues-dir out/demo/issues || echo "Going on without the emulator."
	@echo "Open out/demo/report.html. The issues that it would file are in out/demo/issues."

install: .venv/installed

test: lint
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(ARGS)

lint: .venv/developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

bench: .venv/developing
	$(BIN)/migraphx-triage install-ref --driver
	$(BIN)/python -m benchmarks $(ARGS)

docs: .venv/developing
	$(BIN)/python docs/generate.py

generator-table: .venv/developing
	$(BIN)/python -m bot.graphs.fuzz.survey

lock: .venv/developing
	$(BIN)/uv pip compile --quiet --universal --python-version 3.10 --generate-hashes --no-header --no-annotate \
		pyproject.toml --output-file requirements.lock
	$(BIN)/uv pip compile --quiet --universal --python-version 3.10 --generate-hashes --no-header --no-annotate \
		--group dev --constraints requirements.lock --output-file requirements-dev.lock

.venv/installed: requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 10))' 2>/dev/null || \
		{ echo "This needs Python 3.10 or later, with venv. On Ubuntu: apt-get install python3-venv"; exit 1; }
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) --require-hashes --no-deps -r requirements.lock
	$(PIP) --no-deps --editable .
	touch $@

.venv/developing: .venv/installed requirements-dev.lock
	$(PIP) --require-hashes --no-deps -r requirements-dev.lock
	touch $@
