package ipxe

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
)

// A setting is what a name such as "hostname", "12" or "175.3:hex" refers to.
type setting struct {
	// name is the same for every spelling.
	name string
	// tag is the number, a byte for each dotted part, or 0. It is a DHCP option,
	// unless family names the scope that gives it another meaning.
	tag    uint64
	family string
	// typ is nil where the stored value decides.
	typ *settingType
}

// ipxeOptions is the DHCP option that holds iPXE's own.
const ipxeOptions = 175 << 8

// predefined lists the settings that keep their type whatever is stored.
var predefined = []setting{
	{"netmask", 1, "", ipv4Type},
	{"gateway", 3, "", ipv4Type},
	{"dns", 6, "", ipv4Type},
	{"syslog", 7, "", ipv4Type},
	{"hostname", 12, "", stringType},
	{"domain", 15, "", stringType},
	{"root-path", 17, "", stringType},
	{"mtu", 26, "", int16Type},
	{"ntp", 42, "", ipv4Type},
	{"dhcp-server", 54, "", ipv4Type},
	{"vendor-class", 60, "", stringType},
	{"filename", 67, "", stringType},
	{"user-class", 77, "", stringType},
	{"dnssl", 119, "", dnsslType},
	{"static-routes", 121, "", hexType},
	{"initiator-iqn", 203, "", stringType},
	{"priority", ipxeOptions | 1, "", int8Type},
	{"ip", ipxeOptions | 2, "", ipv4Type},
	{"next-server", ipxeOptions | 3, "", ipv4Type},
	{"keep-san", ipxeOptions | 8, "", int8Type},
	{"skip-san-boot", ipxeOptions | 9, "", int8Type},
	{"scriptlet", ipxeOptions | 81, "", stringType},
	{"syslogs", ipxeOptions | 85, "", stringType},
	{"trust", ipxeOptions | 90, "", hexType},
	{"cert", ipxeOptions | 91, "", hexType},
	{"privkey", ipxeOptions | 92, "", hexType},
	{"crosscert", ipxeOptions | 93, "", stringType},
	{"san-filename", ipxeOptions | 188, "", stringType},
	{"username", ipxeOptions | 190, "", stringType},
	{"password", ipxeOptions | 191, "", stringType},
	{"reverse-username", ipxeOptions | 192, "", stringType},
	{"reverse-password", ipxeOptions | 193, "", stringType},

	{"manufacturer", 0x010400, "smbios", stringType},
	{"product", 0x010500, "smbios", stringType},
	{"serial", 0x010700, "smbios", stringType},
	{"uuid", 0x010810, "smbios", uuidType},
	{"board-serial", 0x020700, "smbios", stringType},
	{"asset", 0x030800, "smbios", stringType},

	{name: "mac", typ: hexType},
	{name: "hwaddr", typ: hexType},
	{name: "busid", typ: hexType},
	{name: "busloc", typ: uint32Type},
	{name: "ip6", typ: ipv6Type},
	{name: "len6", typ: int8Type},
	{name: "gateway6", typ: ipv6Type},
	{name: "dns6", typ: ipv6Type},
	{name: "errno", typ: uint32Type},
	{name: "unixtime", typ: uint32Type},
	{name: "memsize", typ: int32Type},
}

// parseSetting reads "name" or "name:type" within a family of tags.
func parseSetting(s, family string) (setting, error) {
	name, typeName, typed := strings.Cut(s, ":")
	parsed := setting{name: name, tag: parseTag(name), family: family}
	i := slices.IndexFunc(predefined, func(p setting) bool {
		return p.name == name || parsed.tag != 0 && p.tag == parsed.tag && p.family == family
	})
	if i >= 0 {
		parsed = predefined[i]
	} else if parsed.tag != 0 {
		parsed.name = tagName(parsed.tag)
	}
	if typed {
		i := slices.IndexFunc(settingTypes, func(t *settingType) bool { return t.name == typeName })
		if i < 0 {
			return parsed, fmt.Errorf("there is no type %s", text.Brief(typeName))
		}
		parsed.typ = settingTypes[i]
	}
	return parsed, nil
}

// parseTag returns the number that a dotted name stands for, or 0.
func parseTag(name string) uint64 {
	if name == "" || name[0] > '9' {
		return 0
	}
	var tag uint64
	for part := range strings.SplitSeq(name, ".") {
		n, ok := parseUnsigned(part)
		if !ok {
			return 0
		}
		tag = tag<<8 | n
	}
	return tag
}

func tagName(tag uint64) string {
	if tag <= 0xff {
		return fmt.Sprint(tag)
	}
	return fmt.Sprint(tagName(tag>>8), ".", tag&0xff)
}

// outsideOrigin is the origin of a value that the node or its servers give.
func (s setting) outsideOrigin() env.Origin {
	if s.family == "smbios" || s.name == "hostname" || s.name == "domain" || s.name == "switch-name" {
		return env.Label
	}
	return env.Given
}
