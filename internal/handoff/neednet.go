package handoff

import (
	"regexp"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/linux/cmdline"
)

// This file reads what a command line says about the network. It goes by the
// shape of each value, since every provisioner has arguments of its own.

var (
	// remote matches a value that names another machine.
	remote = regexp.MustCompile(`(?i)` + strings.Join([]string{
		`[a-z]://[^/]`, // a URL with a host
		`(^|[^\w.-])\d{1,3}(\.\d{1,3}){3}($|[^\w.-])`,    // an IPv4 address
		`\[[[:xdigit:]]*:[[:xdigit:]]*:[[:xdigit:]:]*\]`, // an IPv6 address
		`^[a-z][\w.-]*:\d{2,5}$`,                         // a host and a port
		`^(nfs4?|cifs)($|:)|^(tcp|rdma),`,                // a protocol that has no local form
	}, "|"))

	// aboutNetwork matches the name of an argument that is about one, whatever its value.
	aboutNetwork = regexp.MustCompile(`^(ip|rd\.neednet|netboot|(net|nfs|nbd|iscsi)root|rd\.iscsi\.(ibft|firmware|target\.name))$`)
	// noSign matches those that say where the boot loader found its own files, what to leave out,
	// or what the kernel does with a device of its own choice.
	noSign = regexp.MustCompile(`^(BOOT_IMAGE|initrd|ibboot\..*|.*blacklist|netconsole)$`)

	rootInMemory = regexp.MustCompile(`^(|tmpfs|rootfs|initramfs|/dev/ram\d*|live:/.*)$`)
)

// needsNetwork reports whether anything on the command line points at a network.
// A root does unless it is on a disk or in memory.
func needsNetwork(line string) bool {
	for _, a := range cmdline.Split(line) { // cloud-init and installers read init's arguments too
		name, value := a.Cut()
		if aboutNetwork.MatchString(name) && !isOff(value) || !noSign.MatchString(name) && remote.MatchString(value) {
			return true
		}
	}
	return hasRemoteRoot(line)
}

func hasRemoteRoot(line string) bool {
	root, _ := newEditor(line).value("root")
	return !cmdline.HasRootOnDisk(line) && !rootInMemory.MatchString(root)
}

func isOff(value string) bool { return slices.Contains([]string{"0", "no", "off", "none"}, value) }

// UsesPort reports whether the booted system is taken to need the boot port. Only
// one with its root on a disk, and no sign of a network, is not.
func UsesPort(line string) bool { return !cmdline.HasRootOnDisk(line) || needsNetwork(line) }

// Installers and other initramfs builders each have their own argument for a device.
var ethernetDevice = regexp.MustCompile(`^((eth|em|bond)\d+|en[ops]\d\w*|enx[[:xdigit:]]{12})($|[.:=,])`)

// choosesEthernet reports whether an argument, such as ksdevice=eth0, picks an
// Ethernet interface. ifname= and hostname= only give names.
func (a arg) choosesEthernet() bool {
	return !strings.HasSuffix(a.name, "name") && ethernetDevice.MatchString(a.value)
}

var rootFromLease = regexp.MustCompile(`^(dhcp6?|/dev/nfs|nfs4?(:/.*)?|iscsi::.*)$`)

// takesRootFromLease reports whether the root's server or path is left to DHCP.
func (e *editor) takesRootFromLease() bool {
	nfsroot, _ := e.value("nfsroot")
	roots := slices.Concat(e.values("root"), e.values("netroot"), e.values("boot"), e.values("netboot"))
	return !strings.Contains(nfsroot, ":") && slices.ContainsFunc(roots, rootFromLease.MatchString)
}

// transports are the modules that carry a root over RDMA. Nothing loads them by itself.
var transports = []struct {
	argument *regexp.Regexp
	module   string
}{
	{regexp.MustCompile(`^rd\.nvmf\.discover=rdma`), "nvme_rdma"},
	{regexp.MustCompile(`^(root|netroot|nfsroot|rootflags)=(.*[:,=])?rdma6?($|,)`), "rpcrdma"},
	{regexp.MustCompile(`^(rd\.iscsi\.\S+|netroot|root)=(.*[:,=])?iser($|[:,])`), "ib_iser"},
	{regexp.MustCompile(`^(root|netroot)=srp:`), "ib_srp"},
	{regexp.MustCompile(`^(root|netroot)=.*@o2ib`), "ko2iblnd"},
}

// Transports returns the modules that a command line's root needs to go over RDMA.
func Transports(line string) (modules []string) {
	args := cmdline.Kernel(line)
	for _, t := range transports {
		if slices.ContainsFunc(args, func(a cmdline.Arg) bool { return t.argument.MatchString(a.Text) }) {
			modules = append(modules, t.module)
		}
	}
	return modules
}
