# Faults in a fleet. It makes namespaces of its own, and leaves the host's network alone.

.PHONY: test-fleet

test-fleet: ## Break brokers, injectors and PostgreSQL under load (ARGS="--seed N --rounds N")
	@$(PACKAGES_SH) install build demo test
	@$(MAKE) -s $(PARALLEL) all
	@$(NO_ASLR) env $(WITH_HARNESS) tests/fleet/fleet.py $(ARGS)
