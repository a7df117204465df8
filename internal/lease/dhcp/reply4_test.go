package dhcp

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode"
)

// offer lays out a reply by hand, for transaction 0, so that the parser is not
// checked against its own library's encoder.
func offer(name, file string, options ...string) []byte {
	b := make([]byte, optionsAt)
	b[0] = 2
	copy(b[16:], node.AsSlice())
	copy(b[nameAt:fileAt], name)
	copy(b[fileAt:cookieAt], file)
	copy(b[cookieAt:], "\x63\x82\x53\x63")
	return append(b, option(53, "\x02")+strings.Join(options, "")...)
}

func option(code byte, value string) string { return string([]byte{code, byte(len(value))}) + value }

func decode(ipv6 bool, b []byte) (answer, error) {
	t := &transaction{client: newClient(Config{Identity: InfiniBand(testGUID, "", nil), IPv6: ipv6})}
	if ipv6 {
		return t.decode(t, b, router)
	}
	return t.decode(t, b, head)
}

func mustDecode(t *testing.T, b []byte) *Lease {
	t.Helper()
	a, err := decode(false, b)
	if err != nil || a.verdict != offered {
		t.Fatalf("got %+v, %v", a, err)
	}
	return a.lease
}

func TestWhereTheBootFileIs(t *testing.T) {
	long := "http://head/" + strings.Repeat("x", 300)
	withNextServer := offer("", "f", option(66, "tftp"))
	copy(withNextServer[20:], other.AsSlice())
	for name, c := range map[string]struct {
		reply        []byte
		file, server string
	}{
		"the field":                 {offer("", "f"), "f", "192.0.2.1"},
		"options 66 and 67":         {offer("", "", option(66, "tftp.example\x00"), option(67, "f\x00")), "f", "tftp.example"},
		"the field before 67":       {offer("", "f", option(67, "g")), "f", "192.0.2.1"},
		"next-server before 66":     {withNextServer, "f", "192.0.2.2"},
		"option 150":                {offer("", "f", option(150, "\xc0\x00\x02\x09")), "f", "192.0.2.9"},
		"the server name field":     {offer("boot", "f"), "f", "boot"},
		"a name that is no host":    {offer("a b", "f", option(66, "x/y@z")), "f", "192.0.2.1"},
		"67 in pieces":              {offer("", long[:127], option(67, long[:255]), option(67, long[255:])), long, "192.0.2.1"},
		"settings are left for now": {offer("", "/ipxe/${mac:hexhyp}"), "/ipxe/${mac:hexhyp}", "192.0.2.1"},
		"overload of both fields":   {offer(option(67, "c")+option(66, "s")+"\xff", option(67, "b")+"\xff", option(52, "\x03"), option(67, "a")), "abc", "s"},
		"overload of the file":      {offer("s", option(12, "node")+"\xff", option(52, "\x01")), "", "s"},
		"padding, and junk at end":  {offer("", "", "\x00\x00", option(67, "f"), "\xff\x43\xff"), "f", "192.0.2.1"},
	} {
		if file, server := mustDecode(t, c.reply).Boot(); file != c.file || server != c.server {
			t.Errorf("%s: got %q on %q, want %q on %q", name, file, server, c.file, c.server)
		}
	}
}

func TestRoutes(t *testing.T) {
	gateway := option(3, "\xc0\x00\x02\xfe")
	for want, options := range map[string]string{
		"[]":                          "",
		"[{0.0.0.0/0 192.0.2.254}]":   gateway + option(121, "\x21\x0a"),
		"[{0.0.0.0/0 192.0.2.2}]":     gateway + option(121, "\x00\xc0\x00\x02\x02"),
		"[{10.16.0.0/12 invalid IP}]": option(121, "\x0c\x0a\x1f\x00\x00\x00\x00"),
		"[{10.0.0.0/8 192.0.2.2} {0.0.0.0/0 192.0.2.254}]": gateway + option(121, "\x08\x0a\xc0\x00\x02\x02"),
	} {
		if got := fmt.Sprint(mustDecode(t, offer("", "", options)).Routes); got != want {
			t.Errorf("%x: got %s, want %s", options, got, want)
		}
	}
}

var everyOption = []string{
	option(1, "\xff\xff\xf0\x00"), option(3, "\xc0\x00\x02\xfe"), option(6, "\xc0\x00\x02\x35\xc0\x00\x02\x36"),
	option(7, "\xc0\x00\x02\x07"), option(12, "n1\x00"), option(15, "example"), option(26, "\x07\xfc"),
	option(42, "\xc0\x00\x02\x7b"), option(51, "\x00\x00\x00\x78"), option(119, "\x01a\x07example\x00\x01b\xc0\x02"),
	option(121, "\x08\x0a\xc0\x00\x02\x02"), option(60, pxeClient), option(43, option(8, "\x80\x00\x01\xc0\x00\x02\x03")+option(9, "\x80\x00\x01x")),
}

func TestSettingsInAnyOrder(t *testing.T) {
	const want = "{192.0.2.17/20 [{10.0.0.0/8 192.0.2.2} {0.0.0.0/0 192.0.2.254}] 2044 [192.0.2.53 192.0.2.54] [a.example b.example]} " +
		"n1 example [192.0.2.123] [192.0.2.7] 2m0s\n"
	options, random := slices.Clone(everyOption), rand.New(rand.NewPCG(1, 2))
	for range 100 {
		random.Shuffle(len(options), func(i, j int) { options[i], options[j] = options[j], options[i] })
		l := mustDecode(t, offer("", "", options...))
		if got := fmt.Sprintln(l.Settings, l.HostName, l.Domain, l.NTP, l.Syslog, l.Duration); got != want {
			t.Fatalf("got  %swant %s", got, want)
		}
	}
}

// checkReply holds for any bytes at all: what is accepted can be applied, and
// what is said about it can be printed.
func checkReply(t *testing.T, ipv6 bool, b []byte) {
	a, err := decode(ipv6, b)
	if said := fmt.Sprint(err, a.reason); strings.ContainsFunc(said, unicode.IsControl) {
		t.Fatalf("%x: unfit to print: %q", b, said)
	}
	if err != nil || a.verdict == 0 {
		return
	}
	l := a.lease
	if server, _, ok := l.question(); ok && !server.Is4() {
		t.Fatalf("%x: would ask %v", b, server)
	}
	if !l.Addr.IsValid() {
		return
	}
	if !usable(l.Addr.Addr()) || l.Addr.Addr().Is6() != ipv6 || l.Duration < l.rebind || l.rebind < l.renew {
		t.Fatalf("%x: accepted %+v", b, l)
	}
	for _, r := range l.Routes {
		if !r.Dest.IsValid() || r.Dest != r.Dest.Masked() {
			t.Fatalf("%x: accepted the route %v", b, r)
		}
	}
}

func TestDamagedReplies(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for ipv6, sound := range map[bool][]byte{false: offer("", "f", everyOption...), true: message6(7, everyOption6...)} {
		for size := range sound {
			checkReply(t, ipv6, sound[:size])
		}
		for range 3000 {
			b := slices.Clone(sound)
			for range 3 {
				b[random.IntN(len(b))] = byte(random.Uint32())
			}
			checkReply(t, ipv6, b)
		}
	}
}

func FuzzReply(f *testing.F) {
	f.Add(false, offer("", "f", everyOption...))
	f.Add(false, offer(option(66, "s"), option(67, "f"), option(52, "\x03")))
	f.Add(true, message6(7, everyOption6...))
	f.Fuzz(checkReply)
}
