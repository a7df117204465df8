package pxelinux

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/report"
)

var searchOrder = []string{
	"b8945908-d6a6-41a9-611d-74a6ab80b83d",
	"01-7c-fe-90-29-26-52",
	"20-7c-fe-90-29-26-52",
	"20-7c-fe-90-03-00-29-26-52",
	"01-ff-00-00-00-00-00-02-00-00-02-c9-00-7c-fe-90-03-00-29-26-52",
	"C000020B", "C000020", "C00002", "C0000", "C000", "C00", "C0", "C",
	"default",
}

func TestSearchTakesTheFirstNameThatExists(t *testing.T) {
	s := &server{files: map[string]string{}}
	for i, name := range slices.Backward(searchOrder) {
		s.files[root+configFolder+name], s.asked = "default vmlinuz "+name, nil
		if got, err := s.boot(t, start{}); err != nil || got != "vmlinuz | "+name || len(s.asked) != i+1 {
			t.Errorf("with %s: %q, %v after asking for %q", name, got, err, s.asked)
		}
	}
}

func TestSearchGuessesNoIdentityOverHTTP(t *testing.T) {
	s := &server{}
	_, err := s.boot(t, start{prefix: "http://head/"})
	if !errors.Is(err, ErrNoConfig) || !strings.Contains(err.Error(), "under http://head/: tried pxelinux.cfg/b8945908-") {
		t.Errorf("got %v", err)
	}
	if asked := strings.Join(s.asked, " "); len(s.asked) != len(searchOrder)-2 || strings.Contains(asked, "90-03-00-29") {
		t.Errorf("asked for %s", asked)
	}
}

func TestSearchStopsAtAFailingServer(t *testing.T) {
	s := serve("default vmlinuz install", configFolder+searchOrder[1], "down")
	if got, err := s.boot(t, start{}); !errors.Is(err, errDown) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestSearchPassesAccessDeniedOnlyWhenTold(t *testing.T) {
	for _, answer := range []string{"denied", "forbidden"} {
		s := serve("include private\ndefault vmlinuz", configFolder+searchOrder[1], answer, "private", answer)
		got, err := s.boot(t, start{})
		if err == nil || !strings.Contains(strings.Join(report.Explain(err).Next, " "), "ibboot.skip-denied") {
			t.Errorf("%s: got %q, %v", answer, got, err)
		}
		s.skipDenied = true
		if got, err := s.boot(t, start{}); err != nil || got != "vmlinuz |" {
			t.Errorf("%s with the option: got %q, %v", answer, got, err)
		}
	}
	for _, answer := range []string{"down", "forged"} {
		s := serve("default vmlinuz", configFolder+searchOrder[1], answer)
		s.skipDenied = true
		if got, err := s.boot(t, start{}); err == nil {
			t.Errorf("%s with the option: got %q", answer, got)
		}
	}
}

func TestSettingsThatAScriptChanged(t *testing.T) {
	s := &server{
		files:    map[string]string{"tftp://192.0.2.2/site/pxelinux.cfg/0A000005": "label a\nkernel k\ninitrd ::i\nipappend 1"},
		settings: []string{"next-server=192.0.2.2", "ip=10.0.0.5", "netmask=255.255.0.0", "gateway=10.0.0.1"},
	}
	const want = "tftp://192.0.2.2/site/k tftp://192.0.2.2/i | initrd=::i ip=10.0.0.5:192.0.2.2:10.0.0.1:255.255.0.0"
	if got, err := s.boot(t, start{url: parseURL(t, "http://head/pxelinux.0"), bootFile: "site/pxelinux.0"}); err != nil || got != want {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestSearchLeavesOutWhatTheNodeLacks(t *testing.T) {
	ethernet := identity{MAC: node.Links[0].MAC}
	if got, want := ethernet.names(true), []string{searchOrder[1], "default"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOptions209And210(t *testing.T) {
	for _, c := range []struct{ loader, name, prefix, config, kernel string }{
		{root + "bios/pxelinux.0", "", "", root + "bios/pxelinux.cfg/default", "bios/vmlinuz"},
		{root + "bios/pxelinux.0", "n1.cfg", "", root + "bios/n1.cfg", "bios/vmlinuz"},
		{root + "bios/pxelinux.0", "absent", "", root + "bios/pxelinux.cfg/default", "bios/vmlinuz"},
		{root + "bios/pxelinux.0", "", "site/", root + "site/pxelinux.cfg/default", "site/vmlinuz"},
		{root + "bios/pxelinux.0", "", "site-", root + "site-pxelinux.cfg/default", "site-vmlinuz"},
		{root + "bios/pxelinux.0", "", "::", defaultFile, "vmlinuz"},
		{root + "site%5Cpxelinux.0", "", "", root + "site%5Cpxelinux.cfg/default", "site%5Cvmlinuz"},
		{root + "a/b%5Cc%5Cpxelinux.0", "", "", root + "a/b%5Cc%5Cpxelinux.cfg/default", "a/b%5Cc%5Cvmlinuz"},
		{root + "pxelinux.0", "nodes/n1", "http://head/tftpboot/", "http://head/tftpboot/nodes/n1", "http://head/tftpboot/vmlinuz"},
		{root + "pxelinux.0", "n1", "http://head:5248", "http://head:5248/n1", "http://head:5248/vmlinuz"},
		{root + "pxelinux.0", "http://head/config?n=1", "", "http://head/config?n=1", "vmlinuz"},
		{"http://head/a/lpxelinux.0?x=1#sha256=00", "", "", "http://head/a/pxelinux.cfg/default", "http://head/a/vmlinuz"},
	} {
		s := &server{files: map[string]string{c.config: "default vmlinuz"}}
		got, err := s.boot(t, start{url: parseURL(t, c.loader), name: c.name, prefix: c.prefix})
		if err != nil || got != c.kernel+" |" {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}

func TestPathForms(t *testing.T) {
	for _, c := range []struct{ prefix, name, want string }{
		{"a/", "os/vmlinuz", "a/os/vmlinuz"},
		{"a/", "/os/vmlinuz", "a/os/vmlinuz"},
		{"a/", "::os/vmlinuz", "os/vmlinuz"},
		{"a/", "::/os/vmlinuz", "/os/vmlinuz"},
		{"a/", "192.0.2.9::vmlinuz", "tftp://192.0.2.9/vmlinuz"},
		{"a/", "k#sha256=00", "a/k#sha256=00"},
		{"a/", "::k#SHA256=00", "k#SHA256=00"},
		{"a/", "k#1#md5=00", "a/k%231#md5=00"},
		{"http://head/a/", "k?v=2#sha256=00", "http://head/a/k?v=2#sha256=00"},
		{"a/", "100%?#", "a/100%25%3F%23"},
		{"a/", "HTTP://[2001:db8::1]/vmlinuz#sha256=00", "http://[2001:db8::1]/vmlinuz#sha256=00"},
		{"http://head/a/", "::vmlinuz", "vmlinuz"},
		{"http://head/a/", "my%20kernel?v=2", "http://head/a/my%20kernel?v=2"},
		{"http://head/a/", "vmlinuz?from=http://x/", "http://head/a/vmlinuz?from=http://x/"},
	} {
		s := serve("label a\nkernel " + c.name)
		if got, err := s.boot(t, start{name: defaultFile, prefix: c.prefix}); err != nil || got != c.want+" |" {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}

func TestConfigThatIsTheBootFile(t *testing.T) {
	f, err := payload.FromBytes("config", []byte("default vmlinuz initrd=a"))
	if err != nil {
		t.Fatal(err)
	}
	s := &server{}
	got, err := s.boot(t, start{url: parseURL(t, "file:///srv/pxelinux.cfg/default"), file: f})
	if err = errors.Join(err, f.Close()); err != nil || got != "file:///srv/vmlinuz file:///srv/a | initrd=a" || s.asked != nil {
		t.Errorf("got %q, %v after asking for %q", got, err, s.asked)
	}
}
