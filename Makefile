# make              the programs, Debian's kernel and an image for it, in build/
# make ARCH=arm64   the same for another architecture, in build/arm64/
# make KERNEL=PKG   the same with another of Debian's kernel packages
# make uki, iso     the image as one UEFI executable; a bootable ISO of that
# make firmware     a small kernel and that executable for flash, in build/firmware/
# make install      the programs, the rescue shell and the manual
# make deb, rpm     the same as a package
# lab/lab.mk adds the demo, the tests and the benchmarks.

GO ?= go
PREFIX ?= /usr/local
HOSTARCH := $(patsubst x86_64,amd64,$(patsubst aarch64,arm64,$(shell uname -m)))
ARCH = $(HOSTARCH)
OUT := build$(if $(filter $(HOSTARCH),$(ARCH)),,/$(ARCH))

export CGO_ENABLED = 0
COMMIT := $(shell test -e .git && git describe --always --dirty --exclude '*' 2>/dev/null)
GOBUILD = $(GO) build -trimpath -buildvcs=false \
	-ldflags '-s -w -X github.com/ibboot/ibboot/internal/version.commit=$(COMMIT)'

# No inlining and no HTTP/2, to keep the image small. The lab reads the same file.
SMALL := $(shell cat cmd/packaging/build-flags)

# "sudo make install" takes the programs as they are: root may have no Go.
ASKGO := $(if $(and $(SUDO_USER),$(filter install,$(MAKECMDGOALS))),,FORCE)

.PHONY: all programs kernel uki iso clean FORCE
.DELETE_ON_ERROR:

all: programs kernel $(OUT)/initramfs.img
programs: $(OUT)/ibboot $(OUT)/ibboot-swarm $(OUT)/ibboot-rescue build/mkibboot
kernel: $(OUT)/vmlinuz
uki: $(OUT)/ibboot.efi
iso: $(OUT)/ibboot.iso

# Go knows best what is stale. An unchanged program keeps its date, so that
# the images are not made again.
$(sort $(foreach dir,build $(OUT),$(dir)/ibboot $(dir)/mkibboot $(dir)/ibboot-swarm)): $(ASKGO)
	@mkdir -p $(@D)
	@test ! -e $@ || cp -p $@ $@.new
	GOARCH=$(if $(filter build,$(@D)),$(HOSTARCH),$(ARCH)) $(GOBUILD) $(SMALL) -o $@.new ./cmd/$(@F)
	@if test -e $@ && test "$$(sha256sum <$@.new)" = "$$(sha256sum <$@)"; then rm $@.new; else mv $@.new $@; fi

# The swarm's engine is in no small image, and its speed counts for more.
$(OUT)/ibboot-swarm: SMALL =

# With inlining and without -a, the busybox uses Go's build cache.
$(OUT)/ibboot-rescue: initramfs/rescue.txt go.mod
	@mkdir -p $(@D)
	$(GOBUILD) -o build/makebb github.com/u-root/gobusybox/src/cmd/makebb
	log=$$(GOARCH=$(ARCH) GOROOT=$$($(GO) env GOROOT) build/makebb -o $@ \
		-go-enable-inlining -go-extra-args=-a=false -go-build-tags goshliner \
		$$(sed 's,^,github.com/u-root/u-root/cmds/core/,' $<)) || { echo "$$log"; exit 1; }

# Linux 6.12 is Debian 13's own kernel, and a package of its own in Debian 12.
KERNEL = linux-image-$(if $(filter 12%,$(shell cat /etc/debian_version 2>/dev/null)),6.12-)$(ARCH)

$(OUT)/kernel-package: FORCE
	@mkdir -p $(@D)
	@echo $(KERNEL) | cmp -s - $@ || echo $(KERNEL) >$@

# Remove this folder to move on to Debian's latest release of that kernel.
$(OUT)/kernel: $(OUT)/kernel-package
	cmd/packaging/debian-unpack $(ARCH) $@ $(KERNEL)

$(OUT)/modules: $(OUT)/kernel
	cd $(@D) && ln -sfn "$$(find kernel/ -name modules.order -printf %h)" modules && touch modules/

$(OUT)/vmlinuz: $(OUT)/kernel | $(OUT)/modules
	cp $</boot/vmlinuz-* $@

$(OUT)/stub:
	cmd/packaging/debian-unpack $(ARCH) $@ systemd-boot-efi

# IMAGEFLAGS passes options on, as in: make iso IMAGEFLAGS='-set pkey=0x8010'
MKIBBOOT = build/mkibboot -ibboot $(OUT)/ibboot -modules $(OUT)/modules $(IMAGEFLAGS)
IMAGEPARTS = build/mkibboot $(OUT)/ibboot $(OUT)/ibboot-swarm $(OUT)/ibboot-rescue $(OUT)/vmlinuz $(OUT)/imageflags

# mkibboot runs again when the options change, and whenever there are any,
# since they may name files.
$(OUT)/imageflags: FORCE
	@mkdir -p $(@D)
	@$(if $(IMAGEFLAGS),echo set >$@,test -e $@ -a ! -s $@ || : >$@)

$(OUT)/initramfs.img: $(IMAGEPARTS)
	$(MKIBBOOT) -o $@

$(OUT)/ibboot.efi $(OUT)/ibboot.iso: $(IMAGEPARTS) $(OUT)/stub
	$(MKIBBOOT) -o $@

clean:
	rm -rf build

include cmd/packaging/package.mk cmd/packaging/firmware.mk lab/lab.mk
