# Boots that take too long for make test. They have the build tag "slow".
# make test-all          make test, with every slow boot
# make test-arm64        an arm64 node, into a gzip and a zboot kernel
# make test-secure-boot  a signed UEFI executable, under Secure Boot
# make test-panic        the UEFI executable's default consoles, and a kernel panic

.PHONY: test-all test-arm64 test-secure-boot test-panic lab-arm64

# Remove this directory to move on to Debian's latest 6.12.
build/kernel-6.12:
	cmd/packaging/debian-unpack amd64 linux-image-6.12-amd64 $@

lab-arm64: lab-ready
	lab/install-packages qemu-system-arm qemu-efi-aarch64
	$(MAKE) ARCH=arm64 programs kernel build/arm64/stub

test-all: lab-ready lab-arm64 build/kernel-6.12
	$(GOTEST) $(UNITS)
	$(LABTEST) -tags=slow -p=1 $(LABS)
	@echo 'All tests passed.'

test-arm64: lab-arm64
	$(LABTEST) -tags=slow ./lab -run='^TestARM64'

test-secure-boot: lab-ready
	$(LABTEST) -tags=slow ./lab -run='^TestSecureBoot'

test-panic: lab-ready
	$(LABTEST) -tags=slow ./lab -run='^TestUEFIConsolesAndPanic'
