package ipxe

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/lease/dhcp"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
)

// With returns the node as it would be had it been told these settings, which are
// NAME=VALUE in iPXE's names and types. Each goes into the node's own field, so
// that every format sees the same. The rest become its Variables.
func With(node env.Node, settings ...string) (env.Node, error) {
	node.Links, node.Variables = slices.Clone(node.Links), slices.Clip(node.Variables)
	link := &node.Links[node.Boot]
	node.SMBIOS, link.DHCP.Options, link.Proxy.Options = writable(node.SMBIOS), writable(link.DHCP.Options), writable(link.Proxy.Options)
	for _, assignment := range settings {
		switch err := setField(&node, assignment); {
		case errors.Is(err, errNoField):
			node.Variables = append(node.Variables, assignment)
		case err != nil:
			return env.Node{}, fmt.Errorf("setting %s: %w", text.Brief(assignment), err)
		}
	}
	return node, nil
}

var errNoField = errors.New("the node has no such field")

func writable[K comparable, V any](m map[K]V) map[K]V {
	clone := map[K]V{}
	maps.Copy(clone, m)
	return clone
}

func setField(node *env.Node, assignment string) error {
	name, spelling, ok := strings.Cut(assignment, "=")
	if !ok || name == "" {
		return errors.New("write it as NAME=VALUE")
	}
	family := ""
	if scope, rest, scoped := strings.Cut(name, "/"); scoped {
		if name = rest; scope == "smbios" {
			family = scope
		} else if scope = strings.TrimSuffix(scope, ".dhcp"); scope != "netX" && scope != linkName(*node, node.Boot) {
			return errNoField
		}
	}
	key, err := parseSetting(name, family)
	if err != nil {
		return err
	}
	link := &node.Links[node.Boot]
	if key.name == "next-server" { // which in a plan may be any host
		return setServer(link, key, spelling)
	}
	if key.name == "mac" && spelling != "" {
		link.MAC, err = dhcp.ParseMAC(spelling)
		return err
	}
	raw, err := key.bytes(spelling)
	if err != nil {
		return err
	}
	if key.family == "" && key.tag > 0 && key.tag < 0xff {
		delete(link.Proxy.Options, uint8(key.tag))
		if link.DHCP.Options[uint8(key.tag)] = raw; len(raw) == 0 {
			delete(link.DHCP.Options, uint8(key.tag))
		}
		if err := setLinkField(node, key, raw); !errors.Is(err, errNoField) {
			return err
		}
		return nil
	}
	if key.name == "uuid" {
		if spelling, err = uuidType.format(raw); len(raw) > 0 && err != nil {
			return err
		}
		node.UUID, node.SMBIOS[key.name] = env.ParseUUID(spelling), spelling
		return nil
	}
	switch value := string(raw); {
	case smbiosFiles[key.name] != "":
		node.SMBIOS[key.name] = value
	case key.name == "ibboot-build":
		node.Build = value
	case key.name == "choose":
		node.Choices = value
	default:
		return setLinkField(node, key, raw)
	}
	return nil
}

// bytes reads a value by the setting's type. An empty one has no bytes.
func (s setting) bytes(spelling string) ([]byte, error) {
	typ := cmp.Or(s.typ, stringType)
	if spelling == "" {
		return nil, nil
	} else if typ == hexType {
		spelling = strings.ReplaceAll(spelling, "-", ":")
	}
	raw, err := typ.parse(spelling)
	if err != nil {
		return nil, fmt.Errorf("%s has the type %s", s.name, typ.name)
	}
	return raw, nil
}

func setServer(link *env.Link, key setting, server string) error {
	if key.typ != ipv4Type && key.typ != stringType {
		return errors.New("write it as an address or a host's name")
	}
	if strings.HasSuffix(server, "]") {
		server = strings.Trim(server, "[]")
	}
	if link.DHCP.NextServer = server; link.Proxy.BootFile != "" {
		link.Proxy.NextServer = server
	}
	return nil
}

func setLinkField(node *env.Node, key setting, raw []byte) (err error) {
	link := &node.Links[node.Boot]
	a := &link.Address
	addr, isAddr := netip.AddrFromSlice(raw)
	if slices.Contains([]string{"ip", "netmask", "gateway", "dns"}, key.name) && len(raw) > 0 && (!isAddr || !addr.Is4()) {
		return fmt.Errorf("%s is an IPv4 address", key.name)
	}
	switch key.name {
	case "ip", "netmask":
		return setPrefix(link, key, addr)
	case "gateway":
		a.Gateway = addr
	case "dns":
		if a.DNS = nil; isAddr {
			a.DNS = []netip.Addr{addr}
		}
	case "filename":
		if link.DHCP.BootFile, node.Redirected = string(raw), true; link.Proxy.BootFile != "" {
			link.Proxy.BootFile = string(raw)
		}
	case "mac":
		link.MAC = nil
	case "switch-name":
		link.SwitchName = string(raw)
	case "guid":
		link.GUID, err = key.guid(raw)
	case "node-guid":
		link.NodeGUID, err = key.guid(raw)
	case "switch-guid":
		link.SwitchGUID, err = key.guid(raw)
	case "mtu":
		var mtu uint16
		mtu, err = integer[uint16](key, raw)
		link.MTU = int(mtu)
	case "lid":
		link.LID, err = integer[uint16](key, raw)
	case "sm-lid":
		link.SMLID, err = integer[uint16](key, raw)
	case "pkey":
		link.PKey, err = integer[uint16](key, raw)
	case "switch-port":
		link.SwitchPort, err = integer[uint8](key, raw)
	default:
		return errNoField
	}
	return err
}

// setPrefix takes the address and the netmask in either order.
func setPrefix(link *env.Link, key setting, given netip.Addr) error {
	const optNetmask = 1
	addr, bits := link.Address.Prefix.Addr(), -1
	if addr.Is4() && key.name == "ip" {
		bits = link.Address.Prefix.Bits()
	}
	if mask := link.DHCP.Options[optNetmask]; bits < 0 && len(mask) > 0 {
		var size int
		if bits, size = net.IPMask(mask).Size(); size == 0 {
			return errors.New("a netmask has all its ones before its zeros")
		}
	}
	if key.name == "ip" {
		addr = given
	} else if !addr.Is4() {
		return nil
	}
	link.Address.Prefix = netip.PrefixFrom(addr, bits)
	return nil
}

// integer reads a number's bytes, or its text if the setting was given no type.
func integer[T uint8 | uint16](key setting, raw []byte) (T, error) {
	n, err := number(raw, false)
	if len(raw) > 0 && cmp.Or(key.typ, stringType) == stringType {
		signed, parseErr := parseInteger(string(raw))
		n, err = uint64(signed), parseErr
	}
	if most := ^T(0); err != nil || n > uint64(most) {
		return 0, fmt.Errorf("%s is a number from 0 to %d", key.name, most)
	}
	return T(n), nil
}

// guid reads a GUID's bytes, or its text if the setting was given no type.
func (s setting) guid(raw []byte) (_ uint64, err error) {
	if len(raw) == 0 {
		return 0, nil
	}
	if cmp.Or(s.typ, stringType) == stringType {
		raw, err = hex.DecodeString(strings.NewReplacer("0x", "", ":", "", "-", "").Replace(string(raw)))
	}
	if err != nil || len(raw) != 8 {
		return 0, fmt.Errorf("%s has 16 hex digits", s.name)
	}
	return number(raw, false)
}
