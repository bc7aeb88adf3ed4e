PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint gpu versions

demo: .venv/ready
	$(BIN)/bot demo

# xdist would run the files with few tests last. Those are the slowest, and one core would then sit idle.
# The tests start the bot hundreds of times, so it is compiled first, even if PYTHONDONTWRITEBYTECODE is set.
test: .venv/ready
	$(BIN)/python -m compileall -q bot
	PATH="$(CURDIR)/$(BIN):$$PATH" pytest -n 2 --dist loadfile --no-loadscope-reorder

# Everything that needs a real GPU. PYTHON must have a CUDA build of torch, pytest and the bot.
gpu:
	$(PYTHON) -m pytest tests/run/test_gpu.py
	$(PYTHON) benchmarks/gpu.py

# Real workers on the oldest versions that work, and on conda-forge's newest CPU build of torch. Needs micromamba.
# `make test` covers the newest Python and torch.
oldest := python=3.10 pytorch=2.3.0=cpu_generic* pytest=7.0 git=2.31 numpy=1
newest := python=3.14 pytorch=*=cpu_generic* pytest git numpy
WORKER_TESTS := tests/versions/check_workers.py tests/suite/test_spawned_children.py tests/suite/test_asv_suites.py \
	tests/project/test_submodules.py tests/project/test_tree_files.py

versions: versions-oldest versions-newest

versions-%: .venv/ready .versions/%/ready
	PATH="$(CURDIR)/.versions/$*/bin:$$PATH" WORKER_PYTHON="$(CURDIR)/.versions/$*" $(BIN)/pytest $(WORKER_TESTS)

.PRECIOUS: .versions/%/ready
.versions/%/ready: Makefile
	micromamba create --yes --quiet --prefix "$(CURDIR)/$(@D)" --override-channels --channel conda-forge $($*:%='%')
	touch $@

lint: .venv/ready
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# uv installs torch's several gigabytes far sooner than pip does.
.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --python .venv --compile-bytecode --editable '.[dev]'
	touch $@
