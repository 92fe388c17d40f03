# `make help` lists the targets.

PREFIX ?= /usr/local
VARIANT ?= release

PACKAGES_common := libsodium jansson
PACKAGES_broker := $(PACKAGES_common) sqlite3 libpq libmicrohttpd libcrypto libcurl
PACKAGES_injector := $(PACKAGES_common) libuv openssl libnghttp2 zlib libbrotlidec libzstd libcurl \
	libseccomp
PACKAGES_cli := $(PACKAGES_common) libcurl
PACKAGES_init := $(PACKAGES_common) libseccomp
PACKAGES_all := $(sort $(PACKAGES_broker) $(PACKAGES_injector) $(PACKAGES_cli) $(PACKAGES_init))

WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wvla -Wstrict-prototypes \
	-Wmissing-prototypes -Wimplicit-fallthrough
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

# Each variant has its own folder, so switching between them rebuilds nothing.
ifeq ($(VARIANT),release)
OUT ?= build
VARIANT_CFLAGS := -O2 -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3 -fstack-protector-strong \
	-fstack-clash-protection
else ifeq ($(VARIANT),sanitize)
OUT ?= build/sanitize
VARIANT_CFLAGS := -O1 $(SANITIZE)
else ifeq ($(VARIANT),thread)
OUT ?= build/thread
VARIANT_CFLAGS := -O1 -fsanitize=thread -fno-omit-frame-pointer
else ifeq ($(VARIANT),coverage)
OUT ?= build/coverage
VARIANT_CFLAGS := -O0 --coverage -fprofile-update=atomic -DWITH_COVERAGE
else ifeq ($(VARIANT),fuzz)
OUT ?= build/fuzz
CC := clang
VARIANT_CFLAGS := -O1 $(SANITIZE) -fsanitize=fuzzer-no-link
else
$(error VARIANT is release, sanitize, thread, coverage or fuzz)
endif

# Assigned lazily: pkg-config may be installed by the same run of make.
SOURCE_FLAGS = -std=c11 -D_GNU_SOURCE -I. $(WARNINGS) $(shell pkg-config --cflags $(PACKAGES_all))
ALL_CFLAGS = $(SOURCE_FLAGS) -g -fPIE -pthread $(VARIANT_CFLAGS) $(CPPFLAGS) $(CFLAGS)
ALL_LDFLAGS = -pthread -pie -Wl,-z,relro,-z,now,-z,noexecstack,--as-needed $(VARIANT_CFLAGS) \
	$(LDFLAGS)
libraries = $(shell pkg-config --libs $(1))

sources = $(filter-out %/main.c,$(wildcard $(1)/*.c $(1)/*/*.c))
objects = $(patsubst %.c,$(OUT)/obj/%.o,$(call sources,$(1)))
archives = $(patsubst %,$(OUT)/lib/%.a,$(1))

PROGRAMS := $(addprefix $(OUT)/bin/,locum locum-broker locum-injector locum-init)
PRESETS := $(sort $(wildcard config/presets/*.json))
CONSOLE_FOLDERS := $(wildcard clients/console/ clients/console/*/)
CONSOLE := $(sort $(wildcard $(foreach type,html css js svg,$(CONSOLE_FOLDERS:%=%*.$(type)))))

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.PHONY: all clean

all: $(PROGRAMS) ## Build the executables into build/bin

$(OUT)/obj/%.o: %.c Makefile
	@mkdir -p $(@D)
	@echo "  CC  $<"
	@$(CC) $(ALL_CFLAGS) -MMD -MP -c $< -o $@

# The folders are prerequisites so that removing a file is noticed.
$(OUT)/gen/presets.c: config/build/embed.sh config/presets $(PRESETS)
	@mkdir -p $(@D)
	@sh config/build/embed.sh embedded_presets config/presets $(PRESETS) >$@

$(OUT)/gen/console.c: config/build/embed.sh $(CONSOLE_FOLDERS) $(CONSOLE)
	@mkdir -p $(@D)
	@sh config/build/embed.sh embedded_console clients/console $(CONSOLE) >$@

$(OUT)/gen/%.o: $(OUT)/gen/%.c
	@$(CC) $(ALL_CFLAGS) -c $< -o $@

$(OUT)/lib/common.a: $(call objects,common)
$(OUT)/lib/store.a: $(call objects,store)
$(OUT)/lib/broker.a: $(call objects,broker) $(OUT)/gen/presets.o $(OUT)/gen/console.o
$(OUT)/lib/injector.a: $(call objects,injector)
$(OUT)/lib/clients.a: $(call objects,clients)
$(OUT)/lib/%.a:
	@mkdir -p $(@D)
	@rm -f $@
	@$(AR) rcs $@ $^

# Each program links only the folders that it may include.
$(OUT)/bin/locum: $(OUT)/obj/clients/cli/main.o $(call archives,clients common)
$(OUT)/bin/locum: PACKAGES := $(PACKAGES_cli)
$(OUT)/bin/locum-broker: $(OUT)/obj/broker/main.o $(call archives,broker store common)
$(OUT)/bin/locum-broker: PACKAGES := $(PACKAGES_broker)
$(OUT)/bin/locum-injector: $(OUT)/obj/injector/main.o $(call archives,injector common)
$(OUT)/bin/locum-injector: PACKAGES := $(PACKAGES_injector)
$(OUT)/bin/locum-init: $(OUT)/obj/clients/sandbox/init/main.o $(call archives,clients common)
$(OUT)/bin/locum-init: PACKAGES := $(PACKAGES_init)
$(PROGRAMS):
	@mkdir -p $(@D)
	@echo "  LD  $@"
	@$(CC) $(ALL_LDFLAGS) $^ $(call libraries,$(PACKAGES)) -o $@

# tests/unit/FOLDER/test_NAME.c tests that folder, with the other files beside it as helpers.
unit_helpers = $(patsubst %.c,$(OUT)/obj/%.o,\
	$(filter-out tests/unit/$(1)/test_%,$(wildcard tests/unit/$(1)/*.c)))
define unit_rule
$(OUT)/unit/$(1)/%: $(OUT)/obj/tests/unit/$(1)/%.o $(call unit_helpers,$(1)) $(call archives,$(2))
	@mkdir -p $$(@D)
	@$$(CC) $$(ALL_LDFLAGS) $$^ $$(call libraries,$$(PACKAGES_all) cmocka) -o $$@
endef
$(eval $(call unit_rule,common,common))
$(eval $(call unit_rule,store,store common))
$(eval $(call unit_rule,broker,broker store common))
$(eval $(call unit_rule,injector,injector common))
$(eval $(call unit_rule,clients,clients common))
UNIT_TESTS := $(patsubst tests/%.c,$(OUT)/%,$(wildcard tests/unit/*/test_*.c))

$(OUT)/targets/%: $(OUT)/obj/tests/fuzz/%.o $(call archives,clients injector broker store common)
	@mkdir -p $(@D)
	@$(CC) $(ALL_LDFLAGS) -fsanitize=fuzzer $^ $(call libraries,$(PACKAGES_all)) -o $@
FUZZ_TARGETS := $(patsubst tests/fuzz/%.c,$(OUT)/targets/%,$(wildcard tests/fuzz/*.c))

clean: ## Remove all that was built
	rm -rf build

-include config/build/tasks.mk
-include $(shell find $(OUT)/obj -name '*.d' 2>/dev/null)
