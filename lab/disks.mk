# make test-disks  boots from installed disks, beside their own boot loaders

.PHONY: test-disks
test-disks: lab-ready
	$(LABTEST) -tags=slow ./lab/scenario -run='Disk'
