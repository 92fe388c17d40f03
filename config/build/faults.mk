# Trials under faults, which docs/faults.md describes. Each makes namespaces of its own.

TRIALS := test-crash test-full-disk test-soak
.PHONY: test-faults $(TRIALS)

test-crash: TRIAL := crash
test-crash: ## kill -9 either daemon 500 times, under load (ARGS="--seed N --rounds N")
test-full-disk: TRIAL := disk
test-full-disk: ## Fill the disk again and again, under load (ARGS="--seed N --rounds N")
test-soak: TRIAL := soak
test-soak: ## Send mixed traffic for 20 minutes, and see that nothing grows (ARGS="--seconds N")
$(TRIALS):
	@$(PACKAGES_SH) install build demo test
	@$(MAKE) -s $(PARALLEL) all
	@$(NO_ASLR) env $(WITH_HARNESS) tests/faults/$(TRIAL).py $(ARGS)

# One at a time, even under -j: they would disturb each other.
test-faults: ## Run the short version of each trial under faults
	@for target in $(TRIALS) test-threads test-allocations; do \
		$(MAKE) $$target ARGS=--short || exit; \
	done
