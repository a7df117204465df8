package options

import (
	"cmp"

	"github.com/ibboot/ibboot/internal/fetch/swarm"
	"github.com/ibboot/ibboot/internal/lease/dhcp"
	"github.com/ibboot/ibboot/internal/linux/cmdline"
	"github.com/ibboot/ibboot/internal/linux/disk"
	"github.com/ibboot/ibboot/internal/script/grub"
	"github.com/ibboot/ibboot/smc"
)

type option struct {
	name     string
	help     string // a word in backquotes names the value
	isSwitch bool   // needs no value
	set      func(o *Options, value string) error
}

// table is every option. An empty value restores the default where that is
// "none", so that a kernel argument can take back a built-in default.
var table = []option{
	{name: "port", help: "`LIST` of devices, device/port, GUIDs, PCI addresses, interfaces, MACs or patterns, best first; eth0.100 is a VLAN (default: all)",
		set: func(o *Options, v string) error { o.Ports = list(v); return nil }},
	{name: "pkey", help: "the partition's `KEY`, in hex (default: the one at index 0)",
		set: func(o *Options, v string) (err error) { o.PKey, err = optional(v, smc.ParsePKey); return err }},
	{name: "mode", help: "IPoIB `MODE`: datagram (default) or connected",
		set: func(o *Options, v string) error {
			mode, err := oneOf(v, "datagram", "connected")
			o.Connected = mode == "connected"
			return err
		}},
	{name: "mtu", help: "the interface's MTU in `BYTES` (default: the broadcast group's)",
		set: func(o *Options, v string) (err error) { o.MTU, err = optional(v, between(576, 65520)); return err }},
	{name: "create-group", help: "create the partition's broadcast group if it has none", isSwitch: true,
		set: func(o *Options, v string) (err error) { o.CreateGroup, err = onOff(v); return err }},
	{name: "rxe", help: "create a soft-RoCE device on this Ethernet `INTERFACE`",
		set: func(o *Options, v string) error { o.SoftRoCE = v; return nil }},

	{name: "ip", help: "`ADDRESS`: dhcp (default), dhcp6, or ADDRESS/LENGTH[,GATEWAY[,DNS]...]",
		set: func(o *Options, v string) (err error) { o.IP, err = optional(v, address); return err }},
	{name: "client-id", help: "DHCP `IDENTITY`: mellanox (default), guid, mac, rfc4390, or bytes in hex",
		set: func(o *Options, v string) error {
			scheme, err := optional(v, dhcp.ParseScheme)
			o.ClientID = string(scheme)
			return err
		}},
	{name: "mac", help: "the six-byte `ADDRESS` that servers know the node by (default: from the port GUID)",
		set: func(o *Options, v string) (err error) { o.MAC, err = optional(v, dhcp.ParseMAC); return err }},
	{name: "user-class", help: "DHCP user `CLASS` (default: iPXE, then those of other iPXE builds if that brings a loader)",
		set: func(o *Options, v string) (err error) { o.UserClass, err = dhcpText(v); return err }},
	{name: "vendor-class", help: "DHCP vendor `CLASS` (default: a PXE client's)",
		set: func(o *Options, v string) (err error) { o.VendorClass, err = dhcpText(v); return err }},
	{name: "platform", help: "the `FIRMWARE` that DHCP and scripts see: auto (default: BIOS, then UEFI if that has nothing to boot), pcbios or efi",
		set: func(o *Options, v string) (err error) {
			o.Platform, err = oneOf(v, "auto", "pcbios", "efi")
			return err
		}},

	{name: "url", help: "boot this `URL` instead of the lease's boot file",
		set: func(o *Options, v string) (err error) { o.URL, err = bootURL(v); return err }},
	{name: "mirror", help: "`LIST` of base URLs that serve the boot server's paths",
		set: func(o *Options, v string) (err error) { o.Mirrors, err = webURLs(v); return err }},
	{name: "proxy", help: "`URL` of an HTTP proxy or cache",
		set: func(o *Options, v string) (err error) { o.Proxy, err = optional(v, webURL); return err }},
	{name: "swarm", help: "share large files with other nodes, through the swarm server at `HOST[:PORT]`",
		set: func(o *Options, v string) (err error) { o.Swarm, err = optional(v, swarm.ParseServer); return err }},
	{name: "skip-denied", help: "search on for a pxelinux or GRUB config when the server denies access to a name", isSwitch: true,
		set: func(o *Options, v string) (err error) { o.SkipDenied, err = onOff(v); return err }},
	{name: "grub", help: "`DIALECT` of GRUB configs: auto (default: the binary's), upstream, debian13, rhel7, rhel8, rhel9 or another in docs/grub.md",
		set: func(o *Options, v string) error {
			_, err := grub.ParseDialect(v)
			o.GRUB = v
			return err
		}},
	{name: "answer-timeout", help: "`TIME` that a server may take to build an answer (default 5m)",
		set: func(o *Options, v string) (err error) {
			o.AnswerTimeout, err = optional(v, positiveDuration)
			return err
		}},
	{name: "append", help: "extra `ARGUMENTS` for the booted kernel",
		set: func(o *Options, v string) error { o.Append = cmdline.Normalize(v); return nil }},
	{name: "handoff", help: "`MODE` of helping the booted system to its network: auto (default), static or off",
		set: func(o *Options, v string) (err error) { o.Handoff, err = oneOf(v, "auto", "static", "off"); return err }},
	{name: "root-image", help: "`MODE` of fetching the root image for the initrd: auto (default: with swarm or mirror), on or off",
		set: func(o *Options, v string) (err error) { o.RootImage, err = oneOf(v, "auto", "on", "off"); return err }},
	{name: "kexec", help: "`PATH` by which the kernel is loaded: auto (default), file or direct",
		set: func(o *Options, v string) (err error) { o.Kexec, err = oneOf(v, "auto", "file", "direct"); return err }},
	{name: "disk", help: "`DISK` that local-boot starts: auto (default), firmware, or a name, a PCI address, UUID=, PARTUUID= or LABEL=",
		set: func(o *Options, v string) error {
			_, err := disk.ParseOption(v)
			o.Disk = v
			return err
		}},

	{name: "timeout", help: "give up after this `TIME`, as 90 or 5m (default: never)",
		set: func(o *Options, v string) (err error) { o.Timeout, err = timeout(v); return err }},
	{name: "on-fail", help: "`ACTION` of PID 1 or -init after a failure: retry (default), shell, reboot, poweroff or local-boot",
		set: func(o *Options, v string) (err error) {
			o.OnFail, err = oneOf(v, Retry, Shell, Reboot, PowerOff, LocalBoot)
			return err
		}},
	{name: "reboot-delay", help: "`TIME` to go on asking the server while its script only asks for a reboot; 0 obeys at once (default 10m)",
		set: func(o *Options, v string) error {
			delay, err := Duration(cmp.Or(v, defaultRebootDelay.String()))
			o.rebootDelay = &delay
			return err
		}},
	{name: "syslog", help: "send the log to this `HOST[:PORT]`, or with dhcp to the lease's log server",
		set: func(o *Options, v string) (err error) { o.Syslog, err = optional(v, logServer); return err }},
	{name: "report", help: "put a lasting fault in the node description, for ibboot nodes (default on)", isSwitch: true,
		set: func(o *Options, v string) error {
			on, err := onOff(v)
			o.NoReport = !on
			return err
		}},

	{name: "smp", help: "`REACH` of subnet management packets: neighbour (default), local or off",
		set: func(o *Options, v string) error { return o.SMC.Reach.UnmarshalText([]byte(v)) }},
	{name: "mad-window", help: "`NUMBER` of MADs on the wire (default 4)",
		set: func(o *Options, v string) (err error) { o.limits().Window, err = between(1, 1024)(v); return err }},
	{name: "mad-interval", help: "`TIME` between MADs beyond the window; 0 sends none (default 1ms)",
		set: func(o *Options, v string) (err error) { o.limits().Interval, err = Duration(v); return err }},
	{name: "mad-cap", help: "`NUMBER` of MADs outstanding beyond the window (default 1000)",
		set: func(o *Options, v string) (err error) { o.limits().Cap, err = between(0, 65536)(v); return err }},
	{name: "mad-timeout", help: "`TIME` to wait for each answer (default 200ms)",
		set: func(o *Options, v string) (err error) { o.limits().Timeout, err = positiveDuration(v); return err }},
	{name: "mad-retries", help: "`NUMBER` of tries after the first (default 3)",
		set: func(o *Options, v string) (err error) { o.limits().Retries, err = between(0, 16)(v); return err }},
}
