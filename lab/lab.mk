# make demo    boot a diskless node over the lab's fabric, and show its console
# make test    the unit tests and the lab's scenarios
# make unit    only the tests that need no guest
# make race    the unit tests of the concurrent packages, under the race detector
# make fuzz    every fuzz target, each for FUZZTIME
# make bench   ibboot beside its peers; BENCH= picks benchmarks by name
# make soak    boot BOOTS times under random faults; SEED= repeats a run
# make soak-reboot   ibboot reboot, BOOTS times in a row
#
# Boots that take too long for make test. They have the build tag "slow".
# make test-all          make test, with every slow boot
# make test-arm64        an arm64 node, into a gzip and a zboot kernel, and from a GRUB config
# make test-shim         a boot through Debian's signed shim and GRUB
# make test-secure-boot  Debian's shim with Microsoft's keys, and a signed UEFI executable, under Secure Boot
# make test-firmware     what make firmware builds, and a second build of it
# make test-panic        the UEFI executable's default consoles, and a kernel panic
# make test-restage      ibboot stage and ibboot reboot on a Debian node, also through Slurm
# make test-menus        MENUS generated pxelinux configs from SEED, and Debian's netboot tree
# make test-grub         the project's own GRUB configs, and MENUS generated ones from SEED

BENCH ?= .
BOOTS ?= 50
MENUS ?= 200
FUZZTIME ?= 10s
# A guest often waits for a timer, so one more scenario than cores keeps them busy.
PARALLEL ?= $(shell expr $$(nproc) + 1)

INSTALL = lab/setup/install-packages $$(sed 's/\#.*//' $(patsubst %,lab/setup/%-packages.txt,$1))
GOTEST = $(GO) test -trimpath
# Scenarios depend on programs and guests that Go's test cache cannot see.
LABTEST = $(GOTEST) -count=1 -timeout=60m -parallel=$(PARALLEL)
UNITS = $(shell $(GO) list ./... | grep -v '/lab\(/\|$$\)') ./lab/fabric/connectx ./lab/fabric/ibswitch
LABS = $(filter-out %/connectx %/ibswitch,$(shell $(GO) list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./lab/...))

CONCURRENT = ./cmd/ibboot ./cmd/ibboot-swarm ./cmd/internal/tty ./ibboot ./ipoib ./smc/... ./internal/fetch/... ./internal/lease/... \
	./internal/linux/kmod ./internal/payload ./internal/port ./internal/report/...

.PHONY: demo test unit race fuzz bench soak soak-reboot demo-ready unit-ready lab-ready

KERNEL_RELEASE = $$(basename "$$(readlink build/modules)")

# Installed, the headers would bring their kernel with them.
build/headers: build/modules
	@release=$(KERNEL_RELEASE); cmd/packaging/debian-unpack amd64 $@ \
		linux-headers-$$release linux-headers-$${release%-amd64}-common linux-kbuild-$${release%-amd64} || \
	{ echo "If Debian has withdrawn Linux $$release, run 'make clean' to move on to its latest." >&2; exit 1; }

build/tools/%: lab/setup/unpack-tools
	@$< $@

# The lab's copy of mkibboot looks beside its ibboot too.
build/lab/amd64/stub: | build/stub
	@mkdir -p $(@D) && ln -sfn ../../stub $@

demo-ready: build/headers build/tools/qemu
	@$(call INSTALL,demo)

unit-ready: build/headers build/stub
	@$(call INSTALL,demo tests)

lab-ready: unit-ready demo-ready build/tools/loaders build/lab/amd64/stub all
	$(GO) run -trimpath ./lab/cmd/prepare

demo: demo-ready all
	@$(GO) run -trimpath ./lab/cmd/demo

unit: unit-ready
	$(GOTEST) $(UNITS)

test: lab-ready
	$(GOTEST) $(UNITS)
	$(LABTEST) -p=1 $(LABS)
	@echo 'All tests passed.'

race: unit-ready
	CGO_ENABLED=1 $(GOTEST) -race -tags=nosqlite,disable_libutp $(CONCURRENT)

# Go fuzzes one target of one package at a time.
fuzz: unit-ready
	@set -e; for package in $(UNITS); do \
		targets=$$($(GOTEST) -list='^Fuzz' $$package); \
		for target in $$(echo "$$targets" | grep '^Fuzz'); do \
			echo "$$package $$target"; \
			$(GOTEST) -run='^$$' -fuzz="^$$target\$$" -fuzztime=$(FUZZTIME) $$package; \
		done; \
	done

# Each benchmark runs once, alone, and reports its own ratios.
bench: lab-ready firmware
	$(LABTEST) -p=1 -run='^$$' -bench='$(BENCH)' -benchtime=1x $(LABS)

soak: lab-ready
	$(LABTEST) -v ./lab/scenario -run='^TestSoak$$' -timeout=0 -boots=$(BOOTS) -seed=$(or $(SEED),$(shell date +%s))

soak-reboot: lab-ready
	$(LABTEST) -tags=slow -v ./lab/scenario -run='^TestRestageSoak$$' -timeout=0 -restages=$(BOOTS)

.PHONY: test-restage
test-restage: lab-ready
	$(LABTEST) -tags=slow ./lab/scenario -run='^TestRestage|^TestSlurm'

.PHONY: test-all test-firmware test-arm64 test-secure-boot test-panic test-menus test-grub lab-arm64

build/kernel-6.1:
	cmd/packaging/debian-unpack -s bookworm amd64 $@ linux-image-amd64

build/netboot:
	cmd/packaging/debian-unpack -s bookworm amd64 $@ debian-installer-12-netboot-amd64

build/shim:
	cmd/packaging/debian-unpack -s bookworm amd64 $@ shim-signed

build/grub-signed:
	cmd/packaging/debian-unpack -s bookworm amd64 $@ grub-efi-amd64-signed

build/grub-signed-13:
	cmd/packaging/debian-unpack -s trixie amd64 $@ grub-efi-amd64-signed

build/arm64/grub-signed:
	cmd/packaging/debian-unpack -s bookworm arm64 $@ grub-efi-arm64-signed

.PHONY: test-shim
test-all test-shim test-secure-boot: build/shim build/grub-signed
test-shim: lab-ready
	$(LABTEST) -tags=slow ./lab/scenario -run='^TestSignedShim'

lab-arm64: lab-ready build/arm64/grub-signed build/tools/arm64
	$(MAKE) ARCH=arm64 programs kernel build/arm64/stub

# On a slow host, the scenarios alone take about an hour.
test-all: lab-ready firmware lab-arm64 build/kernel-6.1 build/netboot
	$(GOTEST) $(UNITS)
	$(LABTEST) -timeout=3h -tags=slow -p=1 $(LABS)
	@echo 'All tests passed.'

test-arm64: lab-arm64
	$(LABTEST) -tags=slow ./lab/scenario -run='^TestARM64'

test-secure-boot: lab-ready
	$(LABTEST) -tags=slow ./lab/scenario -run='^TestSecureBoot'

test-firmware: lab-ready firmware
	$(LABTEST) -tags=slow ./lab/scenario -run='^TestMakeFirmware'

test-panic: lab-ready
	$(LABTEST) -tags=slow ./lab/scenario -run='^TestUEFIConsolesAndPanic'

test-menus: demo-ready build/tools/loaders build/netboot
	$(LABTEST) -tags=slow -v ./lab/scenario/menus -skip=GRUB -menus=$(MENUS) -seed=$(or $(SEED),$(shell date +%s))

test-all test-grub: build/grub-signed-13
test-grub: unit-ready demo-ready build/tools/loaders
	$(LABTEST) -tags=slow -v ./lab/scenario/menus -run=GRUB -grub=$(MENUS) -seed=$(or $(SEED),$(shell date +%s))

include lab/disks.mk
