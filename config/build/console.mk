# The console has no build step, so its JSDoc types are only checked.

.PHONY: lint-console

lint-clients: lint-console

lint-console: $(CLIENTS)/node/ready
	@$(CLIENTS)/node/node_modules/.bin/tsc --project clients/console
	@cd clients/console && NODE_PATH=$(CLIENTS)/node/node_modules \
		$(CLIENTS)/node/node_modules/.bin/eslint --max-warnings 0 .
