# Boots that take too long for make test:
# make test-arm64        an arm64 node, into a gzip and a zboot kernel
# make test-secure-boot  a signed UEFI executable, under Secure Boot
# make test-panic        the UEFI executable's default consoles, and a kernel panic

.PHONY: test-arm64 test-secure-boot test-panic

test-arm64: lab-ready
	lab/install-packages qemu-system-arm qemu-efi-aarch64
	$(MAKE) ARCH=arm64 programs kernel build/arm64/stub
	$(LABTEST) -tags=slow ./lab -run='^TestARM64'

test-secure-boot: lab-ready
	$(LABTEST) -tags=slow ./lab -run='^TestSecureBoot'

test-panic: lab-ready
	$(LABTEST) -tags=slow ./lab -run='^TestUEFIConsolesAndPanic'
