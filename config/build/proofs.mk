# Tests on instrumented builds: for races, for failing allocations, and for coverage.
# Each takes ARGS=--short. docs/faults.md describes them.

.PHONY: test-threads test-allocations allocations-run coverage coverage-run

IS_SHORT = $(filter --short,$(ARGS))
TEST_ARGS = $(filter-out --short,$(ARGS))

# Races

THREADED = VARIANT=thread OUT=$(OUT)/thread
# The daemons of that build, and the ordinary command: the sanitizer starts a thread in every
# process, and one with threads cannot make a sandbox's namespaces.
MIXED = $(OUT)/thread/mixed
CONCURRENT_UNITS := common/test_chore store/test_group injector/test_spool
CONCURRENT_TESTS := $(patsubst %,tests/e2e/test_%.py,all_at_once proxy_revocation link_leases)

ifeq ($(VARIANT),thread)
$(PROGRAMS) $(UNIT_TESTS): $(OUT)/obj/tests/faults/thread_suppressions.o
endif

test-threads: ## Run the unit and end-to-end tests under ThreadSanitizer (ARGS=--short)
	@$(PACKAGES_SH) install build demo test
ifeq ($(IS_SHORT),)
	@$(MAKE) $(THREADED) test-unit
	@$(MAKE) $(THREADED) test-e2e ARGS='$(CONCURRENT_TESTS) tests/e2e/test_cli_run.py'
	@$(MAKE) -s $(PARALLEL) all
	@mkdir -p $(MIXED)/bin
	@cp -f $(PROGRAMS) $(MIXED)/bin
	@cp -f $(OUT)/thread/bin/locum-broker $(OUT)/thread/bin/locum-injector $(MIXED)/bin
	@$(MAKE) VARIANT=thread OUT=$(MIXED) run-e2e ARGS='$(TEST_ARGS)'
else
	@$(MAKE) -s $(PARALLEL) $(THREADED) $(CONCURRENT_UNITS:%=$(OUT)/thread/unit/%.run)
	@$(MAKE) $(THREADED) test-e2e ARGS='$(CONCURRENT_TESTS) $(TEST_ARGS)'
endif

# Failing allocations

# For tests/unit/scarcity.h.
SCARCE := malloc calloc arena_alloc arena_string arena_keep
$(foreach test,$(UNIT_TESTS),$(if $(findstring /test_scarce_,$(test)),$(test))): \
	override LDFLAGS += $(SCARCE:%=-Wl,--wrap=%)
$(OUT)/unit/store/test_scarce_sealing: override LDFLAGS += -Wl,--wrap=sodium_malloc,--wrap=sqlite3_step

# The sanitized daemons, linked once more, with an allocator that can be told to fail.
FAILING := $(OUT)/failing
FAILING_ALLOCATOR := $(OUT)/obj/tests/faults/alloc_failing.o

# It runs before the sanitizer has started.
$(FAILING_ALLOCATOR): VARIANT_CFLAGS := -O1 -fno-omit-frame-pointer
$(FAILING)/locum-broker: $(OUT)/obj/broker/main.o $(call archives,broker store common)
$(FAILING)/locum-injector: $(OUT)/obj/injector/main.o $(call archives,injector common)
$(FAILING)/locum: $(OUT)/obj/clients/cli/main.o $(call archives,clients common)
$(FAILING)/locum $(FAILING)/locum-broker $(FAILING)/locum-injector: $(FAILING_ALLOCATOR)
	@mkdir -p $(@D)
	@$(CC) $(ALL_LDFLAGS) -Wl,--wrap=json_loadb $^ $(call libraries,$(PACKAGES_all)) -o $@

test-allocations: ## Fail each allocation in turn on the daemons' main paths (ARGS=--short)
	@$(PACKAGES_SH) install build demo test
	@$(MAKE) -s $(PARALLEL) $(SANITIZED) allocations-run

allocations-run: $(FAILING)/locum $(FAILING)/locum-broker $(FAILING)/locum-injector
	@$(NO_ASLR) env LOCUM_BIN='$(abspath $(FAILING))' PYTHONPATH=tests/e2e $(PYTHON) \
		tests/faults/allocations.py $(ARGS)

# Coverage

COVERAGE_REPORT = $(WITH_HARNESS) tests/faults/coverage_report.py
COVERED_UNITS = $(filter $(foreach folder,common store injector,$(OUT)/unit/$(folder)/%),$(UNIT_TESTS))

ifeq ($(VARIANT),coverage)
# At -O0, gcc takes an array that is yet to be filled for one that is read.
WARNINGS += -Wno-maybe-uninitialized
$(PROGRAMS): $(OUT)/obj/tests/faults/coverage_hooks.o
$(PROGRAMS): override LDFLAGS += -Wl,--wrap=_exit,--wrap=getenv,--wrap=fprintf
endif

coverage: ## Measure what the tests reach, and hold it to its floors (ARGS=--short)
	@$(PACKAGES_SH) install build demo test coverage
	@$(MAKE) VARIANT=coverage OUT=$(OUT)/coverage coverage-run

# A failed test still leaves a report, and still fails the run.
coverage-run:
	@$(MAKE) -s $(PARALLEL) $(if $(IS_SHORT),$(COVERED_UNITS),all $(UNIT_TESTS))
	@$(COVERAGE_REPORT) clear $(OUT)
ifeq ($(IS_SHORT),)
	@$(MAKE) test-unit && $(MAKE) test-e2e; tests=$$?; \
		$(COVERAGE_REPORT) report $(OUT) && exit $$tests
else
	@$(MAKE) -s $(PARALLEL) --output-sync $(COVERED_UNITS:%=%.run)
	@$(COVERAGE_REPORT) report $(OUT) --short
endif
