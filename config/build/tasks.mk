# Every target but the build itself. docs/development.md describes them.

# The system's interpreter, which sees the system's pytest and cryptography.
PYTHON ?= /usr/bin/python3
JOBS ?= $(shell nproc)
TEST_WORKERS ?= 4

MAKEFLAGS += --no-print-directory
PACKAGES_SH = PYTHON='$(PYTHON)' CC='$(CC)' sh config/build/packages.sh
PARALLEL = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))
SANITIZED = VARIANT=sanitize OUT=$(OUT)/sanitize
WITH_HARNESS = LOCUM_BIN='$(abspath $(OUT)/bin)' PYTHONPATH=tests/e2e $(PYTHON)

# Older sanitizer runtimes crash at random under the wider ASLR of newer kernels.
ifneq ($(VARIANT),release)
NO_ASLR = $(shell setarch -R true 2>/dev/null && echo setarch -R)
endif

source_files = $(sort $(shell find common store broker injector clients config tests -name '$(1)'))
C_SOURCES := $(call source_files,*.c)
C_HEADERS := $(call source_files,*.h)
C_OBJECTS := $(C_SOURCES:%.c=$(OUT)/obj/%.o)
PY_SOURCES := $(call source_files,*.py)
PY_TYPED := $(foreach file,$(filter-out clients/python/% tests/clients/programs/%,$(PY_SOURCES)),\
	$(if $(filter test_% conftest.py,$(notdir $(file))),,$(file)))

.PHONY: help check-libraries run demo install uninstall
.PHONY: test test-sanitized test-unit test-e2e lint lint-c format

help: ## List these targets
	@sed -n 's/^\([a-z0-9-]*\):.*## \(.*\)/\1\t\2/p' $(filter-out %.d,$(MAKEFILE_LIST)) | \
		awk -F '\t' '{ printf "  make %-14s %s\n", $$1, $$2 }'

# Names what to install before the compiler can complain of a header.
$(C_OBJECTS) $(OUT)/gen/presets.o: | check-libraries
check-libraries:
	@$(PACKAGES_SH) check build

# Using it

run: ## Serve in the foreground, on the embedded store
	@$(MAKE) -s $(PARALLEL) all
	exec $(OUT)/bin/locum serve

demo: ## Show the main job on a scratch store (installs what is missing)
	@$(PACKAGES_SH) install build demo
	@$(MAKE) -s $(PARALLEL) all
	@$(WITH_HARNESS) tests/demo/demo.py

BINDIR = $(DESTDIR)$(PREFIX)/bin
DOCDIR = $(DESTDIR)$(PREFIX)/share/doc/locum
MANDIR = $(DESTDIR)$(PREFIX)/share/man/man1
COMPLETION_bash = $(DESTDIR)$(PREFIX)/share/bash-completion/completions/locum
COMPLETION_zsh = $(DESTDIR)$(PREFIX)/share/zsh/site-functions/_locum
COMPLETION_fish = $(DESTDIR)$(PREFIX)/share/fish/vendor_completions.d/locum.fish
# With the files that the manual links to, each in its folder.
DOCS = LICENSE $(wildcard README.md docs/*.md docs/*.json docs/*.png config/config.example.json \
	config/presets/*.json config/prometheus/*.yml)

# Not `install -d`, which would change the mode of a folder that other packages share.
install_completion = umask 022 && mkdir -p "$$(dirname "$(COMPLETION_$(1))")" && \
	$(OUT)/bin/locum completion $(1) >"$(COMPLETION_$(1))"

install: all ## Install under PREFIX (/usr/local), inside DESTDIR if set
	install -d "$(BINDIR)"
	install -m 755 $(PROGRAMS) "$(BINDIR)"
	@umask 022 && for file in $(DOCS); do install -D -m 644 $$file "$(DOCDIR)/$$file" || exit; done
	umask 022 && mkdir -p "$(MANDIR)" && $(OUT)/bin/locum manual "$(MANDIR)"
	$(call install_completion,bash)
	$(call install_completion,zsh)
	$(call install_completion,fish)

uninstall: ## Remove what install put there; stores and keys stay
	rm -f $(foreach program,$(notdir $(PROGRAMS)),"$(BINDIR)/$(program)")
	rm -rf "$(DOCDIR)"
	rm -f "$(COMPLETION_bash)" "$(COMPLETION_zsh)" "$(COMPLETION_fish)"
	for page in "$(MANDIR)"/locum*.1; do \
		if grep -qs 'Made by locum manual' "$$page"; then rm "$$page" || exit; fi; \
	done

# Tests

test: ## Run the unit and end-to-end tests (installs what is missing)
	@$(PACKAGES_SH) install build demo test
	@$(MAKE) test-unit
	@$(MAKE) test-e2e
	@sh config/build/check-hardening.sh $(PROGRAMS)

test-sanitized: ## Run the same tests under ASan and UBSan (installs what is missing)
	@$(PACKAGES_SH) install build demo test
	@$(MAKE) $(SANITIZED) test-unit
	@$(MAKE) $(SANITIZED) test-e2e

UNIT_RUNS := $(UNIT_TESTS:%=%.run)
.PHONY: $(UNIT_RUNS)

test-unit: ## Run the unit tests alone (takes VARIANT=sanitize)
	@test -n "$(UNIT_TESTS)" || { echo "No unit tests were found." >&2; exit 1; }
	@$(MAKE) -s $(PARALLEL) --output-sync $(UNIT_RUNS)
	@$(MAKE) test-unit-postgres

$(UNIT_RUNS): %.run: %
	@$(NO_ASLR) $< >$<.log 2>&1 || { cat $<.log; exit 1; }
	@sed -nE 's,^\[ +(PASSED|SKIPPED) +\].*,& $(<:$(OUT)/%=%),p' $<.log

test-e2e: ## Run the end-to-end tests alone (takes VARIANT=sanitize, and ARGS for pytest)
	@$(MAKE) -s $(PARALLEL) all
	@$(MAKE) run-e2e

.PHONY: run-e2e
run-e2e:
	@$(NO_ASLR) env $(WITH_HARNESS) -m pytest -q -n $(TEST_WORKERS) --dist loadfile \
		$(if $(filter tests/%,$(ARGS)),,tests/e2e) $(ARGS)

# Lint

VENV := $(OUT)/venv
$(VENV)/ready: config/build/lint-requirements.txt
	@echo "Installing $$(xargs <$<) in $(VENV)"
	@$(PYTHON) -m venv --clear $(VENV)
	@$(VENV)/bin/pip install --quiet --requirement $<
	@touch $@

lint: ## Check formatting, warnings and types (installs what is missing)
	@$(PACKAGES_SH) install build lint go node
	@$(MAKE) -s $(VENV)/ready
	@clang-format --dry-run --Werror $(C_SOURCES) $(C_HEADERS)
	@$(VENV)/bin/ruff check --no-cache $(PY_SOURCES)
	@$(VENV)/bin/ruff format --no-cache --check $(PY_SOURCES)
	@MYPYPATH=tests/e2e $(VENV)/bin/mypy --strict --python-executable $(PYTHON) \
		--cache-dir $(OUT)/mypy $(PY_TYPED)
	@$(MAKE) -s lint-clients lint-sdks
	@$(MAKE) -s $(PARALLEL) --keep-going --output-sync OUT=$(OUT)/lint CFLAGS=-Werror lint-c

lint-c: $(C_OBJECTS) $(C_SOURCES:%.c=$(OUT)/tidy/%.ok)

# The object is remade whenever one of its headers changes, so it stands for them here.
$(OUT)/tidy/%.ok: $(OUT)/obj/%.o .clang-tidy
	@mkdir -p $(@D)
	@echo "TIDY  $*.c"
	@clang-tidy --quiet $*.c -- $(SOURCE_FLAGS) >$@.log 2>&1 || { cat $@.log; exit 1; }
	@touch $@

format: ## Reformat all C, Python and Go
	@$(PACKAGES_SH) install lint go
	@$(MAKE) -s $(VENV)/ready
	@clang-format -i $(C_SOURCES) $(C_HEADERS)
	@$(VENV)/bin/ruff check --no-cache --select I --fix --quiet $(PY_SOURCES)
	@$(VENV)/bin/ruff format --no-cache $(PY_SOURCES)
	@gofmt -w $(CLIENT_PROGRAMS)

include config/build/clients.mk
include config/build/fuzz.mk
include config/build/postgres.mk
include config/build/sdks.mk
include config/build/console.mk
include config/build/release.mk
include config/build/fleet.mk
include config/build/bench.mk
include config/build/faults.mk
include config/build/proofs.mk
