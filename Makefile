# Huawei's compiler has wheels for Python 3.10 and 3.11 only.
PYTHON ?= $(shell for p in python3.11 python3.10 python3; do $$p -c '' 2>/dev/null && echo $$p && break; done)
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
REQUIREMENT ?= .[offline,dev]
EDITABLE := $(if $(findstring .whl,$(REQUIREMENT)),,-e)

# The tests start Python many times.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint setup install

demo: setup
	"$(BIN)/pytest" --triton-sim -q conftest_examples/demo

# A file's tests share runs, so each file stays on one worker. Some tests wait for a timeout, so
# three workers suit two cores. In xdist's own order, the slowest files would start last.
test: setup
	"$(BIN)/pytest" -n 3 --dist loadfile --no-loadscope-reorder

lint: setup
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

setup: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt
	@$(MAKE) --no-print-directory install
	@touch "$@"

# torch's CUDA build brings upstream Triton, whose files overwrite triton-ascend's.
install:
	$(PYTHON) -m venv "$(VENV)"
	"$(BIN)/pip" install -q -c constraints.txt $(EDITABLE) "$(REQUIREMENT)"
	@if "$(BIN)/pip" show -q triton 2>/dev/null; then \
		"$(BIN)/pip" uninstall -q -y triton && \
		"$(BIN)/pip" install -q -c constraints.txt --force-reinstall --no-deps triton-ascend; \
	fi
