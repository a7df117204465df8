package ibboot

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
	"github.com/ibboot/ibboot/internal/report"
)

var unifiedImage = string(sample.Unified(".cmdline", "root=nfs:head:/own", ".initrd", "070701", ".linux", string(sample.Native()),
	".profile", "ID=main", ".profile", "ID=long", ".cmdline", strings.Repeat("x", 3000)))

func TestAUnifiedImageBootsWhereverAKernelIsNamed(t *testing.T) {
	digest := fmt.Sprintf("%x", sha256.Sum256([]byte(unifiedImage)))
	for name, config := range map[string]string{
		"boot file":              unifiedImage,
		"chain":                  "#!ipxe\nchain uki",
		"kernel, with a pin":     "#!ipxe\nkernel uki#sha256=" + digest + "\nboot",
		"again, after a refusal": "#!ipxe\nimgfetch uki\nboot uki @1 || boot uki @0",
		"GRUB":                   "menuentry a {\nlinux /uki\n}\nset timeout=0",
		"pxelinux":               "DEFAULT a\nLABEL a\nKERNEL uki\nIPAPPEND 2",
	} {
		r := newTrial(t, map[string]string{"boot": config, "uki": unifiedImage})
		o, err := r.run(t)
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		if !strings.HasPrefix(o.Cmdline, "root=nfs:head:/own ") || !strings.HasSuffix(o.Cmdline, "bootdev=ib0") {
			t.Errorf("%s: the hand-over has not seen the image's command line: %s", name, o.Cmdline)
		}
		if !r.logged(StageKexec, "a node under Secure Boot would refuse it") {
			t.Errorf("%s: nothing is said of the unsigned kernel", name)
		}
		if o.Unified.SHA256 != digest || o.Kernel.Section != ".linux" || o.Kernel.Size != sample.Size || o.Initrds[0].Section != ".initrd" {
			t.Errorf("%s: the files are %+v", name, o.Result)
		}
	}
}

func TestAPinCoversTheWholeUnifiedImage(t *testing.T) {
	script := fmt.Sprintf("#!ipxe\nchain uki#sha256=%x", sha256.Sum256(sample.Native()))
	if _, err := newTrial(t, map[string]string{"boot": script, "uki": unifiedImage}).run(t); err == nil || report.Explain(err).Code != report.BadSignature {
		t.Errorf("the inner kernel's digest gives %v", err)
	}
}

func TestARefusedInnerKernelIsNamed(t *testing.T) {
	r := newTrial(t, map[string]string{"boot": string(sample.Unified(".linux", string(sample.Image())))})
	_, err := Plan(t.Context(), Config{}, Question{BootFile: r.base + "boot", Arch: "amd64"})
	if fault, ok := errors.AsType[*Fault](err); !ok || fault.Code != report.NotAKernel ||
		!strings.Contains(fault.Cause, "the kernel inside the unified kernel image is refused") || !strings.Contains(fault.Cause, "arm64") {
		t.Errorf("got %v", err)
	}
}
