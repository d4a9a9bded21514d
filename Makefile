PYTHON ?= python3
BIN := .venv/bin
# pip is told not to compile all that it installs. What is used must then be kept, or every start compiles it again.
unexport PYTHONDONTWRITEBYTECODE
EXTRAS ?= cluster,livekit,discord,test,lint,sdks
# Into the environment $(1). With UV_PROGRAM set to uv, which is five times as quick, pip is only the fallback.
install = $(if $(UV_PROGRAM),$(UV_PROGRAM) pip install --python $(1) $(2) ||) $(1)/bin/pip install --no-compile --prefer-binary $(2)

.PHONY: demo test lint peers check-python

is_new_enough = $(1) -c 'import sys; sys.exit(sys.version_info < (3, 11))'
# An existing .venv is made again if its Python is gone or too old, or is not the PYTHON that was asked for.
is_as_asked = $(if $(filter file,$(origin PYTHON)),true,[ "$$($(PYTHON) -V)" = "$$($(BIN)/python -V)" ])
VENV_FITS := $(shell ($(call is_new_enough,$(BIN)/python) && $(is_as_asked)) 2>/dev/null && echo yes)

# Status 1 is a run that completed and found something broken, which on this line is a result, not a failure.
demo: .venv/installed
	@$(BIN)/linesim test --voice --background-noise 12 --packet-loss 0.05; status=$$?; \
	case $$status in \
	  0) echo "The run completed, and every golden held.";; \
	  1) echo "The run completed, and the line broke some goldens: that is what linesim is for.";; \
	  *) echo "The run could not be completed and judged."; exit $$status;; \
	esac

# There are more workers than two cores need, since many tests wait for a call in real time.
test: .venv/installed
	$(BIN)/pytest -n 4 --dist worksteal

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-python:
	@$(call is_new_enough,$(PYTHON)) 2>/dev/null || { \
	  echo "linesim needs Python 3.11 or later, and $(PYTHON) is $$(command -v $(PYTHON) >/dev/null && $(PYTHON) -V 2>&1 || echo missing)." >&2; \
	  echo "Name a newer one, as in: make demo PYTHON=python3.11" >&2; exit 2; }

.venv/installed: pyproject.toml $(if $(VENV_FITS),,check-python)
	$(if $(VENV_FITS),@test -x $(BIN)/pip || $(BIN)/python -m ensurepip --default-pip,$(PYTHON) -m venv --clear .venv)
	$(call install,.venv,--editable '.[$(EXTRAS)]')
	@touch $@

# Outside peers for the tests. Each is large, so it has an environment of its own, and `make test` skips without it.
peers: .venv-pipecat/installed .venv-livekit/installed .venv-realtime/installed .venv-discordjs/installed \
       .venv-kokoro/installed

# Pipecat also runs the example's bot. The AudioSocket agent beside it pins an old Piper, which its socket code does
# not need, so it comes without its dependencies.
.venv-pipecat/installed: examples/clinic/requirements.txt
	$(PYTHON) -m venv .venv-pipecat
	$(call install,.venv-pipecat,--quiet --requirement $<)
	$(call install,.venv-pipecat,--quiet --no-deps --target .venv-pipecat/peers asterisk-ai-voice-agent==0.1.6)
	@touch $@

.venv-livekit/installed: tests/transports/livekit/worker/requirements.txt
	$(PYTHON) -m venv .venv-livekit
	$(call install,.venv-livekit,--quiet --requirement $<)
	@touch $@

# This is an independent Realtime server. Its models need torch, and the test has stubs in their place.
.venv-realtime/installed: tests/transports/platforms/speech_to_speech/requirements.txt
	$(PYTHON) -m venv .venv-realtime
	$(call install,.venv-realtime,--quiet --requirement $<)
	$(call install,.venv-realtime,--quiet --no-deps speech-to-speech==1.1.0)
	@touch $@

# @discordjs/voice needs a newer Node than Debian has. That comes from conda-forge, and needs micromamba.
.venv-discordjs/installed:
	micromamba create --quiet --yes --prefix $(CURDIR)/.venv-discordjs --channel conda-forge nodejs=22
	PATH=$(CURDIR)/.venv-discordjs/bin:$$PATH npm install --silent --no-audit --no-fund --ignore-scripts \
	  --prefix .venv-discordjs @discordjs/voice@0.19.2 discord.js@14.28.1
	@touch $@

# The tests take Kokoro's voice files from its makers' npm package, since a mirror of the model hub may lack them.
.venv-kokoro/installed: .venv-discordjs/installed
	mkdir -p .venv-kokoro
	cd .venv-kokoro && PATH=$(CURDIR)/.venv-discordjs/bin:$$PATH npm pack --silent kokoro-js@1.2.1 && \
	  tar --extract --gzip --file kokoro-js-1.2.1.tgz --strip-components 1 package/voices && rm kokoro-js-1.2.1.tgz
	@touch $@
