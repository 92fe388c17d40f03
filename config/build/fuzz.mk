# The libFuzzer targets of tests/fuzz. docs/development.md describes them.

FUZZ_SECONDS ?= 10
FUZZERS ?= $(notdir $(FUZZ_TARGETS))
FUZZ_CORPUS ?= $(OUT)/corpus

# A short run is CI's, which should fail for a change and not by chance: it repeats itself, and
# keeps to the size of its seeds. A long one does neither. For libFuzzer, seed 0 is a random one.
fuzz_is_long = $(shell test $(FUZZ_SECONDS) -ge 60 && echo yes)
FUZZ_SEED ?= $(if $(fuzz_is_long),0,1)

# In bytes. Each is past the limits of what that target reads; the others get the last.
FUZZ_MAX_LEN_pipeline := 4096
FUZZ_MAX_LEN_frames := 4096
FUZZ_MAX_LEN_scrubber := 8192
FUZZ_MAX_LEN := 70000
fuzz_lengths = $(if $(fuzz_is_long),-max_len=$(or $(FUZZ_MAX_LEN_$(1)),$(FUZZ_MAX_LEN)) \
	-len_control=20)

# With so many features, libFuzzer's weighing of them takes longer than the inputs do.
FUZZ_FLAGS_pipeline := -entropic=0 -dict=tests/fuzz/pipeline/dictionary.txt

FUZZ_RUNS := $(FUZZ_TARGETS:%=%.run)
.PHONY: fuzz fuzz-all $(FUZZ_RUNS)

fuzz: ## Run each fuzzer for FUZZ_SECONDS (10), or only FUZZERS="pipeline http2" (takes ARGS)
	@test -z "$(filter-out $(notdir $(FUZZ_TARGETS)),$(FUZZERS))" || { \
		echo "FUZZERS takes some of: $(notdir $(FUZZ_TARGETS))" >&2; exit 1; }
	@test "$(FUZZ_SECONDS)" -gt 0 2>/dev/null || { \
		echo "FUZZ_SECONDS takes a whole number above zero, such as 600." >&2; exit 1; }
	@$(PACKAGES_SH) install build clang
	@$(PACKAGES_SH) install libfuzzer
	@$(MAKE) -s $(PARALLEL) --keep-going --output-sync VARIANT=fuzz OUT=$(OUT)/fuzz CC=clang fuzz-all

fuzz-all: $(FUZZERS:%=$(OUT)/targets/%.run)
	@test -n "$^" || { echo "No fuzz targets were found." >&2; exit 1; }

# libFuzzer writes only to the first folder that it is given, and the next run goes on from that.
$(FUZZ_RUNS): $(OUT)/targets/%.run: $(OUT)/targets/%
	@mkdir -p $(FUZZ_CORPUS)/$* $(OUT)/findings
	@$(NO_ASLR) $< -seed=$(FUZZ_SEED) -max_total_time=$(FUZZ_SECONDS) -timeout=25 \
		$(call fuzz_lengths,$*) $(FUZZ_FLAGS_$*) \
		-artifact_prefix=$(OUT)/findings/$*- $(ARGS) $(FUZZ_CORPUS)/$* tests/fuzz/seeds/$* \
		>$<.log 2>&1 || { tail -n 60 $<.log; grep '^INFO: Seed:' $<.log; \
			echo "fuzz $*: FAILED. To see it again, give the input's file to $<"; exit 1; }
	@echo "fuzz $*: $$(tail -n 1 $<.log)"

# Its stand-ins come first, and so win over the functions of the same names in the archives.
PIPELINE_OBJECTS := $(patsubst %.c,$(OUT)/obj/%.o,$(wildcard tests/fuzz/pipeline/*.c))
$(OUT)/targets/pipeline: $(OUT)/obj/tests/fuzz/pipeline.o $(PIPELINE_OBJECTS) \
		$(call archives,injector common)
	@mkdir -p $(@D)
	@$(CC) $(ALL_LDFLAGS) -fsanitize=fuzzer -Wl,--allow-multiple-definition $^ \
		$(call libraries,$(PACKAGES_injector) libbrotlienc) -o $@

# The fuzzer is to explore the injector, not what checks it.
ifeq ($(VARIANT),fuzz)
$(PIPELINE_OBJECTS): VARIANT_CFLAGS := -O2 $(SANITIZE)
endif
