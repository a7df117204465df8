PACKAGING := cmd/packaging
RELEASE := $(shell sed -n 's/^const Release = "\(.*\)"/\1/p' internal/version/version.go)
DEB := build/ibboot_$(RELEASE)_$(ARCH).deb
RPMARCH := $(patsubst amd64,x86_64,$(patsubst arm64,aarch64,$(ARCH)))
RPM := build/ibboot-$(RELEASE)-1.$(RPMARCH).rpm
MAINTAINER ?= The ibboot authors <root@localhost>

# The file install lists what is installed and packaged. The manual pages take
# their options from the help of this machine's programs.
INSTALLPARTS := programs $(OUT)/mkibboot build/ibboot

# Dated by the last commit, the same source gives the same package.
PACKAGEDATE = $(or $(SOURCE_DATE_EPOCH),$(shell test -e .git && git log -1 --format=%ct 2>/dev/null))
PACKAGEENV = GO='$(GO)' $(addprefix SOURCE_DATE_EPOCH=,$(PACKAGEDATE))

.PHONY: install uninstall deb rpm

install: $(INSTALLPARTS)
	$(PACKAGING)/install $(OUT) '$(DESTDIR)$(PREFIX)'

uninstall:
	$(PACKAGING)/install -remove '$(DESTDIR)$(PREFIX)'

deb: $(INSTALLPARTS)
	$(PACKAGEENV) $(PACKAGING)/debian-package $(OUT) $(ARCH) $(RELEASE) '$(MAINTAINER)' $(DEB)

rpm: $(INSTALLPARTS)
	$(PACKAGEENV) $(PACKAGING)/rpm-package $(OUT) $(RPMARCH) $(RELEASE) $(RPM)
