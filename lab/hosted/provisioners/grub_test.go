package provisioners

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
	"github.com/ibboot/ibboot/lab/fixture"
)

var shim = string(sample.Shim())

// menu returns a GRUB config that boots at once.
func menu(args string) string {
	return "set timeout=0\nmenuentry os {\n\tlinux /vmlinuz " + args + "\n}\n"
}

// mkimage returns a GRUB for BIOS, as Debian's grub-mkimage makes it.
func mkimage(t *testing.T, prefix, early string) string {
	args := []string{"--prefix=" + prefix, "pxe"}
	if early != "" {
		args = append(args, "-c", fixture.TempFile(t, early))
	}
	return makeGRUB(t, "grub-mkimage", args...)
}

func makeGRUB(t *testing.T, tool string, args ...string) string {
	output := filepath.Join(t.TempDir(), "grub.0")
	_, err := fixture.Exec("", tool, append([]string{"-O", "i386-pc-pxe", "-o", output}, args...)...)
	fixture.Check(t, err)
	return fixture.ReadFile(t, output)
}

func TestFromALoaderToItsConfig(t *testing.T) {
	t.Parallel()
	const byMAC = "grub.cfg-01-" + hyphenated
	for name, test := range map[string]struct {
		files fixture.Files // the boot file is dir/loader
		want  string
	}{
		"the prefix of a BIOS build": {fixture.Files{
			"dir/loader": mkimage(t, "/else/where", ""), "else/where/grub.cfg": menu("$prefix $grub_platform"), "dir/grub.cfg": menu("wrong"),
		}, "(tftp,192.0.2.1)/else/where pc"},
		"Cobbler's empty prefix": {fixture.Files{
			"dir/loader": mkimage(t, "", ""), "dir/grub.cfg": "source $prefix/system/$net_default_mac", "dir/system/" + mac: menu("system"),
		}, "system"},
		"an early config": {fixture.Files{
			"dir/loader": mkimage(t, "/grub", "set prefix=(tftp)/moved"), "moved/grub.cfg": menu("moved"), "grub/grub.cfg": menu("wrong"),
		}, "moved"},
		"a standalone build": {fixture.Files{
			"dir/loader": makeGRUB(t, "grub-mkstandalone", "--install-modules=normal", "--locales=", "--fonts=", "--themes=",
				"boot/grub/grub.cfg="+fixture.TempFile(t, "set root=tftp\n"+menu("inside"))),
			"dir/grub.cfg": menu("wrong"),
		}, "inside"},
		"the node's MAC": {fixture.Files{
			"dir/loader": string(sample.GRUB("/g", "")), "g/" + byMAC: menu("mac $grub_platform"), "g/grub.cfg-C0000211": menu("wrong"),
		}, "mac efi"},
		"the node's network": {fixture.Files{
			"dir/loader": string(sample.GRUB("/g", "")), "g/grub.cfg-C00002": menu("network"), "g/grub.cfg": menu("wrong"),
		}, "network"},
		"the node's own where the build does not look": {fixture.Files{
			"dir/loader": mkimage(t, "/g", ""), "dir/" + byMAC: menu("own"), "dir/grub.cfg": menu("wrong"),
		}, "own"},
		"the node's own pxelinux config": {fixture.Files{
			"dir/loader": mkimage(t, "/g", ""), "pxelinux.cfg/C0000211": "DEFAULT vmlinuz BOOT_IMAGE=/vmlinuz old",
		}, "old"},
		"shim": {fixture.Files{
			"dir/loader": shim, "dir/grubx64.efi": string(sample.GRUB("/g", "")), "g/grub.cfg": menu("second"),
		}, "second"},
		"shim with GRUB in the root": {fixture.Files{
			"dir/loader": shim, "grubx64.efi": string(sample.GRUB("/g", "")), "g/grub.cfg": menu("root"),
		}, "root"},
		"shim alone":    {fixture.Files{"dir/loader": shim, "dir/grub.cfg": menu("alone")}, "alone"},
		"a config":      {fixture.Files{"dir/loader": "\ufeff" + strings.ReplaceAll(menu("direct"), "\n", "\r\n")}, "direct"},
		"a bare config": {fixture.Files{"dir/loader": "linux /vmlinuz bare\nboot\n"}, "bare"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			test.files["vmlinuz"] = kernel
			s.dnsmasq("dhcp-boot=dir/loader", s.tftp(test.files))
			s.boots("BOOT_IMAGE=/vmlinuz " + test.want)
		})
	}
}

// The configs that other nodes share are there for other loaders.
func TestGRUBWithNoConfig(t *testing.T) {
	s := newSite(t)
	s.dnsmasq("dhcp-boot=grub.0", s.tftp(fixture.Files{
		"grub.0": mkimage(t, "/g", ""), "vmlinuz": kernel, "grub.cfg": menu("wipe"), "grub.cfg-C000021": menu("wipe"),
		"pxelinux.cfg/default": "DEFAULT vmlinuz wipe", "pxelinux.cfg/C000021": "DEFAULT vmlinuz wipe",
	}))
	s.fails("not-a-kernel", "no GRUB config: tried tftp://192.0.2.1//g/grub.cfg-01-"+hyphenated+", grub.cfg-C0000211, ")
}

// Warewulf's /grub/NAME takes any name for a node's.
func TestWarewulfsShimByHTTP(t *testing.T) {
	s := newSite(t)
	s.dnsmasq("dhcp-boot=" + headURL + ":9873/efiboot/shim.efi")
	s.http(9873, fixture.Files{
		"/efiboot/shim.efi": shim, "/efiboot/grubx64.efi": string(sample.GRUB("/grub", "")), "/efiboot/grub.cfg": menu("ww"), "/vmlinuz": kernel,
	})
	s.boots("BOOT_IMAGE=/vmlinuz ww")
	s.saw(&s.asked, "/efiboot/shim.efi", "/efiboot/grubx64.efi", "/efiboot/grub.cfg", "/vmlinuz")
}

func TestXCATSendsAGRUBNodeToItsDisk(t *testing.T) {
	s := newSite(t)
	s.dnsmasq("dhcp-boot=/boot/grub2/grub2-n01", s.tftp(fixture.Files{"boot/grub2/grub.cfg-01-" + hyphenated: "#boot\nset timeout=5\n"}))
	s.ends("local-boot")
}

// plan asks what the node would boot if it were on InfiniBand.
func (s *site) plan(bootFile string, flags ...string) (output string) {
	args := append(append([]string{"plan", "-guid", "0x0002c90300aa0011"}, flags...), bootFile)
	stdout, stderr, err := s.head.Exec(fixture.Program(s.t, "./cmd/ibboot"), args...)
	if err != nil {
		return "failed: " + stderr
	}
	return stdout
}

// Cobbler's GRUB config looks for the MAC, and sends a node that it does not find
// to its disk.
func TestCobblerKnowsANodeByItsClientID(t *testing.T) {
	s := newSite(t)
	s.head.Dnsmasq(s.tftp(fixture.Files{
		"grub/grub.0": mkimage(t, "", ""), "grub/grub.cfg": "exit", "vmlinuz": kernel,
		"pxelinux.cfg/01-ff-00-00-00-00-00-02-00-00-02-c9-00-00-02-c9-03-00-aa-00-11": "DEFAULT os\nLABEL os\nKERNEL vmlinuz\nAPPEND by-id\n",
	}))
	if got := s.plan("tftp://192.0.2.1/grub/grub.0"); !strings.Contains(got, "cmdline  by-id") {
		t.Error(got)
	}
}

func TestAnUnreadableConfigDoesNotLeadToTheOneForAllNodes(t *testing.T) {
	s := newSite(t)
	// As root, dnsmasq serves only what everyone may read.
	tftp := s.tftp(fixture.Files{
		"grub.efi": string(sample.GRUB("", "")), "grub.cfg-01-" + hyphenated: menu("own"), "grub.cfg": menu("all"), "vmlinuz": kernel,
	})
	_, root, _ := strings.Cut(tftp, "tftp-root=")
	s.head.Run("chmod", "600", filepath.Join(root, "grub.cfg-01-"+hyphenated))
	s.head.Dnsmasq(tftp)
	const loader = "tftp://192.0.2.1/grub.efi"
	if got := s.plan(loader); !strings.Contains(got, "failed: ") || !strings.Contains(got, "the search for a GRUB config was refused") {
		t.Error(got)
	}
	if got := s.plan(loader, "-skip-denied"); !strings.Contains(got, "/vmlinuz all") {
		t.Error(got)
	}
}
