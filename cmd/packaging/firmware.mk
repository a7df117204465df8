# make firmware: a kernel with its drivers built in, an image for it, and both
# as one UEFI executable. docs/firmware.md describes the variables.

FIRMWARE = build/firmware
FIRMWARE_CONFIG = cmd/packaging/linuxboot.config
FIRMWARE_CACHE = $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/ibboot/firmware
FIRMWARE_LIMIT = 8388608
FIRMWARE_SOURCE = /usr/src/linux-source-6.12.tar.xz
FIRMWARE_PACKAGES = linux-source-6.12 bc bison flex gcc libc6-dev libelf-dev libssl-dev lz4 xz-utils zstd

.PHONY: firmware firmware-packages

ifeq ($(HOSTARCH) $(ARCH),amd64 amd64)
firmware: $(FIRMWARE)/vmlinuz $(FIRMWARE)/initramfs.img $(FIRMWARE)/ibboot.efi
else
firmware:
	$(error make firmware builds only for amd64, on amd64. For $(ARCH), use make uki)
endif

firmware-packages:
	@lab/setup/install-packages $(FIRMWARE_PACKAGES)

# The kernel is built again when its source or options change, whatever their dates.
$(FIRMWARE)/inputs: firmware-packages
	@mkdir -p $(@D)
	@sha256sum $(FIRMWARE_SOURCE) $(FIRMWARE_CONFIG) cmd/packaging/build-kernel >$@.new
	@if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi

$(FIRMWARE)/vmlinuz: $(FIRMWARE)/inputs
	cmd/packaging/build-kernel $(FIRMWARE_SOURCE) $(FIRMWARE_CONFIG) "$(FIRMWARE_CACHE)" $(@D)

# The rescue shell would not fit.
MKFIRMWARE = build/mkibboot -ibboot build/ibboot -modules $(FIRMWARE)/modules -shell=false $(IMAGEFLAGS)
FIRMWARE_PARTS = build/mkibboot build/ibboot build/ibboot-swarm build/imageflags $(FIRMWARE)/vmlinuz

$(FIRMWARE)/initramfs.img: $(FIRMWARE_PARTS)
	$(MKFIRMWARE) -o $@

$(FIRMWARE)/ibboot.efi: $(FIRMWARE_PARTS) build/stub
	$(MKFIRMWARE) -kernel $(FIRMWARE)/vmlinuz -o $@
	@size=$$(wc -c <$@); test $$size -le $(FIRMWARE_LIMIT) || { \
		echo "$@ would be $$size bytes, and the limit is $(FIRMWARE_LIMIT). Add -compress xz to IMAGEFLAGS, or raise FIRMWARE_LIMIT." >&2; exit 1; }
