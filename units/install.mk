# Installing and packaging. The Makefile includes this.

# The programs find each other by being in one folder. A private prefix keeps its configuration to itself.
SYSTEM_PREFIX = $(filter /usr /usr/local,$(PREFIX:/=))
BINDIR  ?= $(PREFIX)/bin
LIBDIR  ?= $(PREFIX)/lib
DATADIR ?= $(PREFIX)/share
DOCDIR  ?= $(DATADIR)/doc/darn
CONFDIR ?= $(if $(SYSTEM_PREFIX),,$(PREFIX))/etc/darn
UNITDIR ?= $(LIBDIR)/systemd/system
ZSHDIR  ?= $(DATADIR)/zsh/site-functions
# polkit does not look in /usr/local.
POLKITDIR ?= $(if $(filter /usr/local,$(SYSTEM_PREFIX)),/etc,$(DATADIR))/polkit-1/rules.d

# Calls the function $(1) with each file that is installed and removed, and its place.
define each_file
$(foreach file,$(wildcard units/*.service.in units/*.socket),$(call $(1),$(file),$(UNITDIR)/$(notdir $(file:.in=))))
$(foreach file,$(wildcard units/user/*.in),$(call $(1),$(file),$(LIBDIR)/systemd/user/$(notdir $(file:.in=))))
$(call $(1),units/darn.sysusers,$(LIBDIR)/sysusers.d/darn.conf)
$(call $(1),units/darn.tmpfiles,$(LIBDIR)/tmpfiles.d/darn.conf)
$(call $(1),units/darn.apparmor.in,$(DATADIR)/darn/darn.apparmor)
$(call $(1),units/darn.rules.in,$(POLKITDIR)/50-darn.rules)
$(foreach file,config/darn.schema.json config/openapi.json $(wildcard config/*.hcl),$(call $(1),$(file),$(DATADIR)/darn/$(notdir $(file))))
$(foreach file,$(wildcard README.md docs/*.* docs/reference/*.md) LICENSE,$(call $(1),$(file),$(DOCDIR)/$(file)))
$(call $(1),config/darn.yaml,$(DOCDIR)/darn.yaml)
$(foreach page,darn.1 darn.yaml.5 darnd.8 darn-sandboxd.8,\
    $(call $(1),$(BUILD)/darn manual $(basename $(page)),$(DATADIR)/man/man$(subst .,,$(suffix $(page)))/$(page)))
$(call $(1),$(BUILD)/darn completion bash,$(DATADIR)/bash-completion/completions/darn)
$(call $(1),$(BUILD)/darn completion zsh,$(ZSHDIR)/_darn)
$(call $(1),$(BUILD)/darn completion fish,$(DATADIR)/fish/vendor_completions.d/darn.fish)
endef

# A source of several words is a command that prints the file.
content_of = $(if $(word 2,$(1)),$(1),$(if $(filter %.in,$(1)),sed 's|@BINDIR@|$(BINDIR)|; s|@CONFDIR@|$(CONFDIR)|',cat) $(1))
define file_install
@$(content_of) | install -D -m 644 /dev/stdin '$(DESTDIR)$(2)'; test -s '$(DESTDIR)$(2)'

endef
define file_remove
@rm -f '$(DESTDIR)$(2)'

endef

.PHONY: install uninstall
install: all
	install -D -m 755 -t '$(DESTDIR)$(BINDIR)' $(PROGRAMS)
	$(call each_file,file_install)
	@set -e; for name in darn.yaml units; do \
	    place='$(DESTDIR)$(CONFDIR)/'$$name; \
	    test -e "$$place" || test -L "$$place" || install -D -m 644 config/$$name "$$place"; \
	done
	@$(if $(DESTDIR),:,echo 'Installed. $(DOCDIR)/docs/reference/install.md says how to start the services.')

# The configuration, the state directory and the user stay.
uninstall:
	rm -f $(foreach program,$(notdir $(PROGRAMS)),'$(DESTDIR)$(BINDIR)/$(program)')
	$(call each_file,file_remove)
	@for folder in '$(DESTDIR)$(DOCDIR)'/docs/reference '$(DESTDIR)$(DOCDIR)'/docs '$(DESTDIR)$(DOCDIR)' \
	    '$(DESTDIR)$(DATADIR)/darn'; do \
	    test ! -d "$$folder" || rmdir --ignore-fail-on-non-empty "$$folder"; \
	done

# debhelper writes beside the sources, so it gets a copy of them.
.PHONY: deb test-package test-vm test-debian13
deb:
	@.ci/install-packages build deb
	rm -rf '$(BUILD)/deb'
	mkdir -p '$(BUILD)/deb/darn'
	cp -R Makefile README.md LICENSE config daemon debian docs hooks stages tests units '$(BUILD)/deb/darn'
	cd '$(BUILD)/deb/darn' && env -u MAKEFLAGS -u MAKELEVEL -u BUILD dpkg-buildpackage --build=binary --no-sign
	cp '$(BUILD)'/deb/darn_*.deb '$(BUILD)'

test-package: deb
	@.ci/install-packages run test package
	$(PYTEST) tests/e2e/on_demand/packaged.py

test-vm:
	@.ci/install-packages build run test vm
	+@$(SUBMAKE) --silent all '$(BUILD)/tests/test_sandbox_limits'
	$(PYTEST) -s tests/e2e/on_demand/cgroup_v2.py

# ONLY chooses other end-to-end tests, as pytest's -k does: make test-debian13 ONLY=test_webhook.py
test-debian13:
	@.ci/install-packages test package
	$(PYTEST) -s --tb=line tests/e2e/on_demand/debian13.py
