PYTHON ?= python3
BIN := .venv/bin
# pip is told not to compile all that it installs. What is used must then be kept, or every start compiles it again.
unexport PYTHONDONTWRITEBYTECODE
EXTRAS ?= cluster,test,lint
# Into the environment $(1). With UV_PROGRAM set to uv, which is five times as quick, pip is only the fallback.
install = $(if $(UV_PROGRAM),$(UV_PROGRAM) pip install --python $(1) $(2) ||) $(1)/bin/pip install --no-compile --prefer-binary $(2)

.PHONY: demo test lint

# Status 1 is a run that completed and found something broken, which on this line is a result, not a failure.
demo: .venv/installed
	@$(BIN)/linesim test --voice --background-noise 12 --packet-loss 0.05; status=$$?; \
	case $$status in \
	  0) echo "The run completed, and every golden held.";; \
	  1) echo "The run completed, and the line broke some goldens: that is what linesim is for.";; \
	  *) echo "The run did not complete."; exit $$status;; \
	esac

test: .venv/installed
	$(BIN)/pytest -n 3 --dist worksteal

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit("linesim needs Python 3.11 or later: try make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv
	$(call install,.venv,--editable '.[$(EXTRAS)]')
	@touch $@

# An outside peer for the tests. It is large, so it has an environment of its own, and `make test` skips without it.
PIPECAT := pipecat-ai[webrtc,websocket]~=1.15.0
.venv-pipecat/installed:
	$(PYTHON) -m venv .venv-pipecat
	$(call install,.venv-pipecat,--quiet '$(PIPECAT)' uvicorn)
	@touch $@
