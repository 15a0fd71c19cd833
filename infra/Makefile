# `sam build` makes the Library layer with this, by the same recipe as `tockwork deploy`.

CHECKOUT := $(shell dirname "$(strip $(MAKEFILE_LIST))")/..
ARCHITECTURE ?= arm64

build-Library:
	PATH="$(CHECKOUT)/.venv/bin:$$PATH" PYTHONPATH="$(CHECKOUT)/src" \
	  python3 -m tockwork.backends.aws.deploy.build "$(ARTIFACTS_DIR)" $(ARCHITECTURE)
