# The tests that run a second time, on PostgreSQL. They start a server of their own.

STORE_TESTS := $(filter $(OUT)/unit/store/%,$(UNIT_TESTS))
POSTGRES_RUNS := $(STORE_TESTS:%=%.postgres)
.PHONY: test-unit-postgres test-postgres $(POSTGRES_RUNS)

test-unit-postgres:
	@$(MAKE) -s $(PARALLEL) $(STORE_TESTS)
	@$(WITH_HARNESS) -m harness.postgres $(MAKE) -s $(PARALLEL) --output-sync $(POSTGRES_RUNS)

$(POSTGRES_RUNS): %.postgres: %
	@test -n "$$LOCUM_TEST_POSTGRES" || { echo "Run make test-unit-postgres." >&2; exit 1; }
	@$(NO_ASLR) $< >$@.log 2>&1 || { cat $@.log; exit 1; }
	@sed -nE 's,^\[ +(PASSED|SKIPPED) +\].*,& $(<:$(OUT)/%=%) on PostgreSQL,p' $@.log

test-postgres: ## Run the end-to-end tests with the store in PostgreSQL (takes ARGS)
	@$(PACKAGES_SH) install build demo test
	@LOCUM_TEST_STORE=postgresql $(MAKE) test-e2e
