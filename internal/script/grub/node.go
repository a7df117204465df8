package grub

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
	"github.com/ibboot/ibboot/internal/version"
)

const (
	optHostName, optDomain, optRootPath, optExtensionsPath = 12, 15, 17, 18
	optVendorClass, optClientID, optServerName, optUUID    = 60, 61, 66, 97
)

var features = strings.Fields("chainloader_bpb ntldr platform_search_hint default_font_path all_video_module " +
	"menuentry_id menuentry_options 200_final nativedisk_cmd timeout_style")

// interfaces are GRUB's names for the link that booted it: under BIOS, under UEFI,
// and after net_bootp. The link answers to them all.
var interfaces = []string{"pxe", "efinet0", "efinet0_dhcp", "pxe_dhcp"}

// A property is something that GRUB, or ibboot, knows of the link.
type property struct {
	name   string
	origin env.Origin
	value  string
}

func (m *machine) link() env.Link { return m.Node.Links[m.Node.Boot] }

// httpBoot returns the boot file's URL if the lease is one for UEFI's HTTP boot.
func (m *machine) httpBoot() *url.URL {
	if u, err := url.Parse(m.link().BootReply().BootFile); err == nil && u.Host != "" && m.Node.TextOption(optVendorClass) == "HTTPClient" {
		return u
	}
	return nil
}

func (m *machine) properties() []property {
	link, option := m.link(), m.Node.TextOption
	ip := ""
	if link.Address.Prefix.Addr().IsValid() {
		ip = link.Address.Prefix.Addr().String()
	}
	bootFile := m.link().BootReply().BootFile
	if u := m.httpBoot(); u != nil {
		bootFile = u.RequestURI()
	}
	return []property{
		{"mac", env.Given, link.MAC.String()},
		{"ip", env.Given, ip},
		{"next_server", env.Given, m.link().BootReply().NextServer},
		{"boot_file", env.Given, bootFile},
		{"dhcp_server_name", env.Given, cmp.Or(option(optServerName), m.link().BootReply().ServerName)},
		{"hostname", env.Label, option(optHostName)},
		{"domain", env.Label, option(optDomain)},
		{"rootpath", env.Given, option(optRootPath)},
		{"extensionspath", env.Given, option(optExtensionsPath)},
		{"vendor_class_identifier", env.Given, option(optVendorClass)},
		{"clientid", env.Given, option(optClientID)},
		{"clientuuid", env.Given, clientUUID(link)},

		{"guid", env.Given, guid(link.GUID)},
		{"node_guid", env.Given, guid(link.NodeGUID)},
		{"lid", env.Given, nonzero("%d", link.LID)},
		{"sm_lid", env.Given, nonzero("%d", link.SMLID)},
		{"pkey", env.Given, nonzero("%#x", link.PKey)},
		{"switch_guid", env.Given, guid(link.SwitchGUID)},
		{"switch_name", env.Label, link.SwitchName},
		{"switch_port", env.Given, nonzero("%d", uint16(link.SwitchPort))},
	}
}

func nonzero(format string, n uint16) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprintf(format, n)
}

func guid(n uint64) string {
	if n == 0 {
		return ""
	}
	return net.HardwareAddr(binary.BigEndian.AppendUint64(nil, n)).String()
}

// describePlatform sets the variables that any GRUB has before it reads a config.
func (m *machine) describePlatform() {
	platform, cpu := "pc", "i386" // GRUB for a BIOS has 32 bits on any processor
	if m.Node.UEFI() {
		platform, cpu = "efi", strings.Replace(m.Node.Arch, "amd64", "x86_64", 1)
	}
	m.setExported("grub_platform", own(platform))
	m.setExported("grub_cpu", own(cpu))
	m.setExported("ibboot_version", own(version.Release))
	m.setExported("ibboot_build", own(m.Node.Build))
	for _, feature := range features {
		m.setExported("feature_"+feature, own("y"))
	}
}

// describeNode adds those of a GRUB from a server.
func (m *machine) describeNode() {
	m.describePlatform()
	card := "pxe"
	if m.Node.UEFI() {
		card = "efinet0"
	}
	m.setExported("net_default_interface", own(card))
	for _, p := range m.properties() {
		if p.value == "" {
			continue
		}
		value := env.Mark(p.value, p.origin)
		isAddress := p.name == "mac" || p.name == "ip" // whose net_default_ names are those of an interface's
		if !isAddress {
			m.setExported("net_default_"+p.name, value)
		}
		for _, name := range interfaces {
			m.store("net_"+name+"_"+p.name, variable{word: value, exported: true, fixed: !isAddress})
		}
	}
	server := m.get("net_default_next_server")
	if u := m.httpBoot(); u != nil {
		server = env.Mark(u.Hostname(), env.Given)
	} else if server.Text == "" && m.first != nil {
		server = env.Mark(m.first.Hostname(), env.Given)
	}
	m.setExported("net_default_server", server)
	if m.Unattended {
		m.answers = m.Node.Choices
	}
}

// dhcpOption is net_get_dhcp_option VARIABLE INTERFACE NUMBER FORMAT.
func (m *machine) dhcpOption(c call) error {
	if len(c.args) < 4 {
		return errors.New("it takes a variable, an interface, an option's number and a format")
	}
	code := number(c.args[2].Text)
	if code == 0 || code > 254 {
		return fmt.Errorf("there is no DHCP option %s", text.Brief(c.args[2].Text))
	}
	raw, sent := m.link().DHCP.Options[uint8(code)]
	if !sent {
		return fmt.Errorf("the DHCP server has sent no option %d", code)
	}
	var value string
	switch format := c.args[3].Text; format {
	case "string":
		value, _, _ = strings.Cut(string(raw), "\x00")
	case "hex":
		value = hex.EncodeToString(raw)
	case "number":
		var n uint64
		for _, b := range raw {
			n = n<<8 | uint64(b)
		}
		value = strconv.FormatUint(n, 10)
	default:
		return fmt.Errorf("the format is %s, and not string, number or hex", text.Brief(format))
	}
	if c.args[0].Text == "-" {
		m.echof("%s", value)
		return nil
	}
	origin := env.Given
	if code == optHostName || code == optDomain {
		origin = env.Label
	}
	return m.setNamed(c.args[0], env.Mark(value, origin))
}
