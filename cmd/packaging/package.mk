PACKAGING := cmd/packaging
RELEASE := $(shell sed -n 's/^const Release = "\(.*\)"/\1/p' internal/version/version.go)
DEB := build/ibboot_$(RELEASE)_$(ARCH).deb
MAINTAINER ?= The ibboot authors <root@localhost>

# The manual pages take their options from the help of this machine's programs.
INSTALLPARTS := $(OUT)/ibboot $(OUT)/mkibboot $(OUT)/ibboot-rescue build/ibboot build/mkibboot

.PHONY: install uninstall deb

install: $(INSTALLPARTS)
	$(PACKAGING)/install $(OUT) '$(DESTDIR)$(PREFIX)'

uninstall:
	cd '$(DESTDIR)$(PREFIX)' && rm -rf lib/ibboot share/doc/ibboot && for name in ibboot mkibboot; do \
		rm -f bin/$$name share/man/man8/$$name.8 share/bash-completion/completions/$$name; done

deb: $(INSTALLPARTS)
	GO='$(GO)' $(PACKAGING)/debian-package $(OUT) $(ARCH) $(RELEASE) '$(MAINTAINER)' $(DEB)
