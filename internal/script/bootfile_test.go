package script_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/mode"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/script"
	"github.com/ibboot/ibboot/internal/script/env"
)

// A lease names a boot file for each platform, and gets no answer for one that has none.
type lease struct {
	script.VLANs
	files    map[string]string
	platform string
}

func (l *lease) Describe() env.Link {
	return env.Link{MAC: net.HardwareAddr{2, 0, 0, 0, 0, 1}, Platform: l.platform}
}

func (*lease) SetAddress(env.Address) error { return nil }
func (*lease) RemoveVLANs() error           { return nil }

func (l *lease) BootFile() (string, error) {
	if l.files[l.platform] == "" {
		return "", env.NoBootFile(report.NewFault(report.NoBootFile, "the lease names no boot file"))
	}
	return l.files[l.platform], nil
}

func (l *lease) DHCP(_ context.Context, r env.DHCPRequest) error {
	if _, answers := l.files[r.Platform]; !answers {
		return errors.New("no offer")
	}
	l.platform = r.Platform
	return nil
}

// verdict follows a lease, and says what the node should do next.
func verdict(t *testing.T, l *lease, eitherPlatform bool) (string, error) {
	status := report.NewLog(func(report.Event) {}).Status("")
	downloads := fetch.NewDownloader(fetch.Config{Mode: mode.DryRun(), Status: status, Route: func() fetch.Route { return fetch.Route{} }})
	err := script.Run(t.Context(), script.Config{
		Options: script.Options{Mode: mode.DryRun(), MayAskAsUEFI: eitherPlatform}, Node: env.Node{Arch: "amd64"}, Network: l, Downloads: downloads, Status: status,
	})
	switch err = errors.Join(err, downloads.Close()); {
	case errors.Is(err, env.ErrLocalBoot):
		return "local-boot", err
	case script.NothingToBoot(err):
		return "nothing", err
	}
	return "fault", err
}

func TestNothingToBoot(t *testing.T) {
	served := map[string]string{
		"matchbox": "#!ipxe\nchain absent?mac=${mac}", "nested": "#!ipxe\nchain matchbox\necho on", "denies": "#!ipxe\nchain denied",
		"kernel": "#!ipxe\nkernel absent\nboot", "arguments": "#!ipxe\nchain absent ro", "initrd": "#!ipxe\ninitrd data\nchain absent",
		"unified": "#!ipxe\nchain rocky.EFI", "named": "#!ipxe\nchain boot/vmlinuz-6.1?id=1", "beside": "#!ipxe\nchain linux/menu.ipxe?next=vmlinuz",
		"caught": "#!ipxe\nchain absent || chain denied", "data": "\x00", "grub": "menuentry A { linux /absent; }\ntimeout=0",
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if content, ok := served[r.URL.Path[1:]]; ok {
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
		} else if r.URL.Path == "/denied" {
			w.WriteHeader(http.StatusForbidden)
		} else {
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	// A case is BIOS's boot file, and then UEFI's if that is asked. A dash is none.
	for files, want := range map[string]string{
		"absent": "nothing", "-": "nothing", "matchbox": "nothing", "nested": "nothing", "beside": "nothing", "unified": "fault", "named": "fault",
		"denied": "fault", "denies": "fault", "kernel": "fault", "arguments": "fault", "initrd": "fault", "caught": "fault", "data": "fault", "grub": "fault",

		"absent absent": "nothing", "- absent": "nothing", "absent -": "nothing", "- -": "nothing", "- matchbox": "nothing",
		"absent silent": "fault", "absent denied": "fault", "absent data": "fault", "data absent": "fault",
	} {
		l, names := &lease{files: map[string]string{}, platform: env.BIOS}, strings.Fields(files)
		for i, name := range names {
			if platform := []string{env.BIOS, env.EFI}[i]; name == "-" {
				l.files[platform] = ""
			} else if name != "silent" {
				l.files[platform] = server.URL + "/" + name
			}
		}
		if got, err := verdict(t, l, len(names) == 2); got != want {
			t.Errorf("%s gives %s, want %s: %v", files, got, want, err)
		}
	}
}

// serveByTFTP has one short file, under any folder.
func serveByTFTP(t *testing.T, name string) net.Addr {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := conn.Close(); err != nil {
			t.Error(err)
		}
	})
	go func() {
		for request := make([]byte, 1024); ; {
			n, client, err := conn.ReadFrom(request)
			if err != nil {
				return
			}
			asked, isRead := strings.CutPrefix(string(request[:n]), "\x00\x01")
			answer := "\x00\x05\x00\x01not found\x00"
			if asked, _, _ = strings.Cut(asked, "\x00"); path.Base(asked) == name {
				answer = "\x00\x03\x00\x01#boot\n"
			}
			if isRead {
				if _, err := conn.WriteTo([]byte(answer), client); err != nil {
					return
				}
			}
		}
	}()
	return conn.LocalAddr()
}

func TestAnXCATHeadWithNoFolderSendsNoNodeToItsDisk(t *testing.T) {
	for left, want := range map[string]string{"grub.cfg-01-02-00-00-00-00-01": "local-boot", "grub2.aarch64": "local-boot", "nothing": "fault"} {
		link := fmt.Sprintf("tftp://%v//boot/grub2/grub2-n01", serveByTFTP(t, left))
		if got, err := verdict(t, &lease{files: map[string]string{"": link}}, false); got != want {
			t.Errorf("with %s left, got %s, want %s: %v", left, got, want, err)
		}
	}
}
