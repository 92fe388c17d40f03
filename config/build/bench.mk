# The benchmark. docs/performance.md describes it.

BENCH := $(OUT)/bench
.PHONY: bench

$(BENCH)/load: PACKAGES := openssl libnghttp2
$(BENCH)/load: $(patsubst %.c,$(OUT)/obj/%.o,$(wildcard tests/bench/load*.c))
$(BENCH)/audit_fill: PACKAGES := $(PACKAGES_broker)
$(BENCH)/audit_fill: $(OUT)/obj/tests/bench/audit_fill.o $(call archives,store common)
$(BENCH)/load $(BENCH)/audit_fill:
	@mkdir -p $(@D)
	@$(CC) $(ALL_LDFLAGS) $^ $(call libraries,$(PACKAGES)) -o $@

$(BENCH)/venv/ready: tests/bench/requirements.txt
	@echo "Installing $$(xargs <$<) in $(@D)"
	@$(PYTHON) -m venv --clear $(@D)
	@$(@D)/bin/pip install --quiet --use-pep517 --requirement $<
	@touch $@

# It installs no system package, since installing nginx or HAProxy also starts them as services.
bench: ## Measure Locum beside nginx, HAProxy and mitmproxy (takes ARGS; try ARGS=--help)
	@$(PACKAGES_SH) check build demo bench
	@$(MAKE) -s $(PARALLEL) all $(BENCH)/load $(BENCH)/audit_fill $(BENCH)/venv/ready
	@$(WITH_HARNESS) tests/bench/bench.py --load $(BENCH)/load --fill $(BENCH)/audit_fill \
		--mitmdump $(abspath $(BENCH))/venv/bin/mitmdump $(ARGS)
