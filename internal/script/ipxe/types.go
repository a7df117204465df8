package ipxe

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/ibboot/ibboot/internal/script/env"
)

// A settingType converts between a setting's bytes and its text.
type settingType struct {
	name   string
	parse  func(string) ([]byte, error)
	format func([]byte) (string, error)
	// width is an integer's size in bytes, and 0 for other types.
	width  int
	signed bool
}

var (
	stringType = &settingType{name: "string", parse: parseString, format: formatString}
	ipv4Type   = addressType("ipv4", 4)
	ipv6Type   = addressType("ipv6", 16)
	int8Type   = integerType("int8", 1)
	int16Type  = integerType("int16", 2)
	int32Type  = integerType("int32", 4)
	uint16Type = integerType("uint16", 2)
	uint32Type = integerType("uint32", 4)
	hexType    = bytesType("hex", ":")
	hexhypType = bytesType("hexhyp", "-")
	hexrawType = bytesType("hexraw", "")
	uuidType   = identifierType("uuid", slices.Clone[[]byte])
	guidType   = identifierType("guid", swapUUID)
	dnsslType  = &settingType{name: "dnssl", parse: parseNothing, format: formatDomains}

	settingTypes = []*settingType{
		stringType, ipv4Type, ipv6Type, int8Type, int16Type, int32Type, integerType("uint8", 1), uint16Type, uint32Type,
		hexType, hexhypType, hexrawType, uuidType, guidType, dnsslType,
		{name: "uristring", parse: parseURIString, format: formatURIString},
		{name: "base64", parse: base64.StdEncoding.DecodeString, format: formatBase64},
		{name: "busdevfn", parse: parseNothing, format: formatBusDevFn},
	}

	errLength = errors.New("it has the wrong length for its type")
)

func parseNothing(string) ([]byte, error) { return nil, errors.ErrUnsupported }

func parseString(s string) ([]byte, error) { return []byte(s), nil }

func formatString(b []byte) (string, error) {
	s, _, _ := strings.Cut(string(b), "\x00")
	return s, nil
}

func formatBase64(b []byte) (string, error) { return base64.StdEncoding.EncodeToString(b), nil }

func parseURIString(s string) ([]byte, error) {
	var out []byte
	for s != "" {
		if !env.IsEscape(s) {
			out, s = append(out, s[0]), s[1:]
			continue
		}
		var err error
		if out, err = hex.AppendDecode(out, []byte(s[1:3])); err != nil {
			return nil, err
		}
		s = s[3:]
	}
	return out, nil
}

func formatURIString(b []byte) (string, error) {
	var out []byte
	for _, c := range b {
		if c <= ' ' || c >= 0x7f || strings.IndexByte("%/#:@?=&+", c) >= 0 {
			out = fmt.Appendf(out, "%%%02X", c)
		} else {
			out = append(out, c)
		}
	}
	return string(out), nil
}

// addressType spells the first address of a list.
func addressType(name string, size int) *settingType {
	return &settingType{
		name: name,
		parse: func(s string) ([]byte, error) {
			a, err := netip.ParseAddr(s)
			if err == nil && a.BitLen() != 8*size {
				err = errLength
			}
			return a.AsSlice(), err
		},
		format: func(b []byte) (string, error) {
			a, ok := netip.AddrFromSlice(b[:min(size, len(b))])
			if !ok || len(b) < size {
				return "", errLength
			}
			return a.String(), nil
		},
	}
}

func integerType(name string, width int) *settingType {
	t := &settingType{name: name, width: width, signed: name[0] == 'i'}
	t.parse = func(s string) ([]byte, error) {
		n, err := parseInteger(s)
		return bigEndian(uint64(n), width), err
	}
	t.format = func(b []byte) (string, error) {
		n, err := number(b, t.signed)
		if t.signed {
			return strconv.FormatInt(int64(n), 10), err
		}
		return fmt.Sprintf("%#x", n), err
	}
	return t
}

func bigEndian(n uint64, width int) []byte { return binary.BigEndian.AppendUint64(nil, n)[8-width:] }

// number reads all of b, whatever the width of the type that asks.
func number(b []byte, signed bool) (uint64, error) {
	var n uint64
	if signed && len(b) > 0 && b[0] >= 0x80 {
		n--
	}
	padding := byte(n)
	for i, c := range b {
		if len(b)-i > 8 && c != padding {
			return 0, errLength
		}
		n = n<<8 | uint64(c)
	}
	return n, nil
}

func formatBusDevFn(b []byte) (string, error) {
	n, err := number(b, false)
	return pciAddress(n), err
}

func bytesType(name, separator string) *settingType {
	return &settingType{
		name: name,
		parse: func(s string) ([]byte, error) {
			if separator == "" {
				return hex.DecodeString(s)
			}
			pairs := strings.Split(s, separator)
			if slices.ContainsFunc(pairs, func(pair string) bool { return len(pair) != 2 }) {
				return nil, errLength
			}
			return hex.DecodeString(strings.Join(pairs, ""))
		},
		format: func(b []byte) (string, error) {
			return strings.ReplaceAll(fmt.Sprintf("% x", b), " ", separator), nil
		},
	}
}

func identifierType(name string, order func([]byte) []byte) *settingType {
	return &settingType{
		name: name,
		parse: func(s string) ([]byte, error) {
			b, err := hex.DecodeString(strings.ReplaceAll(s, "-", ""))
			if err != nil || len(b) != 16 {
				return nil, errLength
			}
			return order(b), nil
		},
		format: func(b []byte) (string, error) {
			if len(b) != 16 {
				return "", errLength
			}
			b = order(b)
			return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:]), nil
		},
	}
}

// swapUUID turns the first three fields between big and little endian.
func swapUUID(b []byte) []byte {
	b = slices.Clone(b)
	slices.Reverse(b[:4])
	slices.Reverse(b[4:6])
	slices.Reverse(b[6:8])
	return b
}

// formatDomains spells a list of DNS names, which may be compressed (RFC 3397).
func formatDomains(b []byte) (string, error) {
	var names []string
	for start, total := 0, 0; start < len(b); {
		name, next, ok := readDomain(b, start)
		if total += len(name); !ok || total > env.MaxLine {
			return "", errLength
		}
		names, start = append(names, name), next
	}
	return strings.Join(names, " "), nil
}

// readDomain returns the name at an offset, and the offset of the next.
func readDomain(b []byte, at int) (name string, next int, ok bool) {
	const pointer, mostLabels = 0xc0, 128
	var labels []string
	for step := 0; step < mostLabels && at < len(b); step++ {
		switch n := int(b[at]); {
		case n == 0:
			return strings.Join(labels, "."), max(next, at+1), true
		case n >= pointer && at+1 < len(b):
			next, at = max(next, at+2), (n-pointer)<<8|int(b[at+1])
		case at+1+n <= len(b):
			labels, at = append(labels, string(b[at+1:at+1+n])), at+1+n
		default:
			return "", 0, false
		}
	}
	return "", 0, false
}
