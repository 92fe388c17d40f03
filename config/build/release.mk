# What is shipped: the services' files, the source archive and the Debian package.

VERSION := $(shell sed -n 's/.*define LOCUM_VERSION "\(.*\)"/\1/p' common/base.h)
MAINTAINER ?= Unofficial build <nobody@locum.invalid>
# The last commit's time, which is that of every file in the source archive.
SOURCE_TIME = $(or $(SOURCE_DATE_EPOCH),\
	$(shell test -e .git && git log -1 --format=%ct 2>/dev/null || date -r Makefile +%s))

UNITS := locum.service locum-injector.service
UNITDIR = $(DESTDIR)$(PREFIX)/lib/systemd/system
SYSUSERS = $(DESTDIR)$(PREFIX)/lib/sysusers.d/locum.conf
TMPFILES = $(DESTDIR)$(PREFIX)/lib/tmpfiles.d/locum.conf
DEB_TREE = $(abspath $(OUT)/deb/tree)

.PHONY: install-units uninstall-units dist deb test-packages

install: install-units
install-units:
	umask 022 && mkdir -p "$(UNITDIR)" "$$(dirname "$(SYSUSERS)")" "$$(dirname "$(TMPFILES)")"
	umask 022 && for unit in $(UNITS); do \
		sed 's|@PREFIX@|$(PREFIX)|g' config/systemd/$$unit.in config/systemd/common.in \
			>"$(UNITDIR)/$$unit" || exit; \
	done
	install -m 644 config/systemd/sysusers.conf "$(SYSUSERS)"
	install -m 644 config/systemd/tmpfiles.conf "$(TMPFILES)"

uninstall: uninstall-units
uninstall-units:
	rm -f $(UNITS:%="$(UNITDIR)/%") "$(SYSUSERS)" "$(TMPFILES)"

dist: ## Pack the last commit as build/locum-VERSION.tar.gz
	@test -e .git || { echo "make dist packs a commit, and this is no git checkout." >&2; exit 1; }
	@test -z "$$(git status --porcelain)" || echo "What is not committed is left out." >&2
	@mkdir -p $(OUT)
	@git -c tar.umask=022 -c core.autocrlf=false -c tar.tar.gz.command='gzip -9n' archive \
		--prefix=locum-$(VERSION)/ --output=$(OUT)/locum-$(VERSION).tar.gz HEAD
	@echo $(abspath $(OUT))/locum-$(VERSION).tar.gz

# A build of its own with no debugging data, whose paths would change the executables' build ids.
deb: export MAINTAINER := $(MAINTAINER)
deb: ## Build build/locum_VERSION_ARCH.deb (installs what is missing; takes MAINTAINER)
	@$(PACKAGES_SH) install build deb
	@rm -rf $(DEB_TREE)
	@export SOURCE_DATE_EPOCH=$(SOURCE_TIME) && \
		$(MAKE) -s $(PARALLEL) VARIANT=release OUT=$(OUT)/deb CFLAGS='$(CFLAGS) -g0' \
			PREFIX=/usr DESTDIR=$(DEB_TREE) install && \
		sh config/build/deb.sh $(DEB_TREE) $(VERSION) $(OUT)

test-packages: ## Install the package, and a clone, in scratch systems and use them (needs root; takes ARGS)
	@$(PACKAGES_SH) install build demo test deb packages
	@$(if $(filter 0,$(shell id -u)),,sudo) env PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=tests/e2e \
		$(PYTHON) -m pytest -q -ra -p no:cacheprovider tests/packages $(ARGS)
