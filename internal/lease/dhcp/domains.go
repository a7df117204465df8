package dhcp

import (
	"cmp"
	"strings"
)

// domains reads a list of names in DNS's form. The library's reader refuses a
// pointer that leads to another, as dhcpd sends for a domain's subdomains.
// After a malformed name, it returns those before it.
func domains(option []byte) (names []string, ok bool) {
	for at := 0; at < len(option); {
		var name string
		if name, at, ok = domainAt(option, at); !ok {
			return names, false
		}
		if name != "" {
			names = append(names, name)
		}
	}
	return names, true
}

// domainAt returns the name at an offset, and the offset after it. The last name
// may lack its end mark, as a host's name in DHCPv6 does.
func domainAt(option []byte, at int) (name string, next int, ok bool) {
	const longestLabel, longestName, pointer = 63, 255, 0xc0
	var labels []string
	// Each pointer must lead to before the last one's target, so none can loop.
	for start, size := at, 0; at < len(option) && option[at] != 0; {
		switch n := int(option[at]); {
		case n >= pointer && at+2 <= len(option):
			target := (n-pointer)<<8 | int(option[at+1])
			if target >= start {
				return "", 0, false
			}
			next, start, at = cmp.Or(next, at+2), target, target
		case n <= longestLabel && at+1+n <= len(option) && size+1+n < longestName:
			labels, size, at = append(labels, string(option[at+1:][:n])), size+1+n, at+1+n
		default:
			return "", 0, false
		}
	}
	return strings.Join(labels, "."), cmp.Or(next, at+1), true
}
