# make demo    boot a diskless node over the lab's fabric, and show its console
# make test    the unit tests and the lab's scenarios
# make unit    only the tests that need no guest
# make bench   ibboot beside its peers; BENCH= picks benchmarks by name
# make soak    boot BOOTS times under random faults; SEED= repeats a run

BENCH ?= .
BOOTS ?= 50
# A guest often waits for a timer, so one more scenario than cores keeps them busy.
PARALLEL ?= $(shell expr $$(nproc) + 1)

INSTALL_PACKAGES = lab/install-packages $$(sed 's/\#.*//' lab/packages.txt)
GOTEST = $(GO) test -trimpath
# Scenarios depend on programs and guests that Go's test cache cannot see.
LABTEST = $(GOTEST) -count=1 -timeout=60m -parallel=$(PARALLEL)
UNITS = $(shell $(GO) list ./... | grep -v '/lab\(/\|$$\)') ./lab/connectx ./lab/ibswitch
LABS = $(filter-out %/connectx %/ibswitch,$(shell $(GO) list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./lab/...))

.PHONY: demo test unit bench soak lab-headers lab-packages lab-ready

RELEASE = $$(basename "$$(readlink build/modules)")

lab-headers: kernel
	@$(INSTALL_PACKAGES) linux-headers-$(RELEASE) || \
	{ echo "If Debian has withdrawn Linux $(RELEASE), run 'make clean' to move on to its latest." >&2; exit 1; }

# The source is for the small second kernel, which the demo does without.
lab-packages: lab-headers
	@lab/install-packages linux-source-$$(echo $(RELEASE) | cut -d. -f1,2)

lab-ready: lab-packages all
	$(GO) run -trimpath ./lab/cmd/prepare

demo: lab-headers all
	@$(GO) run -trimpath ./lab/cmd/demo

unit: lab-headers
	$(GOTEST) $(UNITS)

test: lab-ready
	$(GOTEST) $(UNITS)
	$(LABTEST) -p=1 $(LABS)
	@echo 'All tests passed.'

# Each benchmark runs once, alone, and reports its own ratios.
bench: lab-ready
	$(LABTEST) -p=1 -run='^$$' -bench='$(BENCH)' -benchtime=1x $(LABS)

soak: lab-ready
	$(LABTEST) -v ./lab -run='^TestSoak$$' -timeout=0 -boots=$(BOOTS) -seed=$(or $(SEED),$(shell date +%s))
