# Linting the SDKs of clients/python and clients/typescript. Their tests are in tests/clients.

SDK_PYTHON := clients/python/src
SDK_TYPESCRIPT := clients/typescript
SDK_TOOLS = $(CLIENTS)/node/node_modules

.PHONY: lint-sdks

# ruff sees them with all other Python. mypy reads them as the oldest Python that they support.
lint-sdks: $(VENV)/ready $(CLIENTS)/node/ready
	@$(VENV)/bin/mypy --strict --python-version 3.10 --cache-dir $(OUT)/mypy-sdk $(SDK_PYTHON)
	@$(SDK_TOOLS)/.bin/tsc --project $(SDK_TYPESCRIPT) --typeRoots $(SDK_TOOLS)/@types
	@cd $(SDK_TYPESCRIPT) && NODE_PATH=$(SDK_TOOLS) $(SDK_TOOLS)/.bin/eslint --max-warnings 0 .
