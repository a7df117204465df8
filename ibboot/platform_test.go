package ibboot

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/image"
	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/script/env"
)

// A firmwareLease names a boot file for each platform.
type firmwareLease struct {
	fakeLease
	files    map[string]string // "silent" for a platform that gets no answer
	platform string
	asked    []string
	// onAsk lets the site change as it is asked.
	onAsk func()
}

func (l *firmwareLease) Describe() env.Link {
	link := l.fakeLease.Describe()
	link.Platform = l.platform
	return link
}

func (l *firmwareLease) BootFile() (string, error) {
	if l.files[l.platform] == "" {
		return "", report.NewFault(report.NoBootFile, "the lease names no boot file")
	}
	return l.files[l.platform], nil
}

func (l *firmwareLease) DHCP(_ context.Context, r env.DHCPRequest) error {
	if r.Platform == "" {
		return nil
	}
	l.asked = append(l.asked, r.Platform)
	if l.onAsk(); strings.HasSuffix(l.files[r.Platform], "silent") {
		return errors.New("no offer")
	}
	l.platform = r.Platform
	return nil
}

func TestAskingAsUEFI(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		return // only x86 has two platforms
	}
	const (
		script   = "#!ipxe\nchain vmlinuz as=${platform}"
		pxelinux = "\xea\x00 PXELINUX 6.04"
		switched = "efi pcbios efi"
	)
	for name, test := range map[string]struct {
		bios, uefi   string // the boot files
		late         string // the file that BIOS is given from the second question on
		option, want string // want is a command line, an action or a fault's code
		asked        string
		others       bool
	}{
		"BIOS is served":           {bios: "script", uefi: "script2", want: "as=pcbios"},
		"no boot file":             {uefi: "script", want: "as=efi", asked: switched},
		"a missing file":           {bios: "absent", uefi: "script", want: "as=efi", asked: switched},
		"an iPXE with no script":   {bios: "ipxe", uefi: "script", want: "as=efi", asked: switched},
		"an unknown program":       {bios: "unknown", uefi: "script", want: "as=efi", asked: switched},
		"PXELINUX with no config":  {bios: "bare/pxelinux.0", uefi: "script", want: "as=efi", asked: switched},
		"a late boot server":       {uefi: "script2", late: "script", want: "as=pcbios", asked: "efi pcbios"},
		"DHCP goes away meanwhile": {uefi: "script", late: "silent", want: report.SystemError, asked: "efi pcbios"},
		"another port is untried":  {uefi: "script", others: true, want: "yield", asked: "efi"},
		"the operator chose BIOS":  {uefi: "script", option: "pcbios", want: report.NoBootFile},
		"the operator chose UEFI":  {bios: "script2", uefi: "script", option: "efi", want: "as=efi"},

		"nothing for either":     {want: report.NoBootFile, asked: "efi"},
		"the same missing file":  {bios: "absent", uefi: "absent", want: report.FetchFailed, asked: "efi"},
		"UEFI's file is missing": {uefi: "absent", want: report.FetchFailed, asked: "efi"},
		"UEFI gets no answer":    {bios: "ipxe", uefi: "silent", want: report.NotAKernel, asked: "efi"},

		"the script exits":             {bios: "exit", uefi: "script", want: "local-boot"},
		"the script's kernel is gone":  {bios: "broken", uefi: "script", want: report.FetchFailed},
		"the script leads to a loader": {bios: "chains", uefi: "script", want: report.NotAKernel},
		"the config leads to a loader": {bios: "pxelinux.0", uefi: "script", want: report.NotAKernel},
		"the server refuses the node":  {bios: "denied", uefi: "script", want: report.FetchFailed},
		"the server is busy":           {bios: "busy", uefi: "script", want: report.FetchFailed},
		"the file fails its digest":    {bios: "script#sha256=" + strings.Repeat("0", 64), uefi: "script", want: report.BadSignature},
		"the server gives a web page":  {bios: "page", uefi: "script", want: report.NotAKernel},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			files := map[string]string{
				"/script": script, "/script2": script + " second", "/vmlinuz": string(sample.Native()), "/ipxe": ipxeBinary, "/unknown": "\x00\x01",
				"/exit": "#!ipxe\nexit", "/broken": "#!ipxe\nchain absent", "/chains": "#!ipxe\nchain ipxe", "/page": "<html>",
				"/bare/pxelinux.0": pxelinux, "/pxelinux.0": pxelinux, "/pxelinux.cfg/default": "DEFAULT a\nLABEL a\nKERNEL ipxe\n",
			}
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if content, ok := files[r.URL.Path]; ok {
					if _, err := w.Write([]byte(content)); err != nil {
						t.Log(err)
					}
				} else {
					refusals := map[string]int{"/denied": http.StatusForbidden, "/busy": http.StatusServiceUnavailable}
					w.WriteHeader(cmp.Or(refusals[r.URL.Path], http.StatusNotFound))
				}
			}))
			defer server.Close()
			l := &firmwareLease{files: map[string]string{}, platform: cmp.Or(test.option, env.BIOS)}
			give := func(platform, name string) {
				if name != "" {
					l.files[platform] = server.URL + "/" + name
				}
			}
			give(env.BIOS, test.bios)
			give(env.EFI, test.uefi)
			l.onAsk = func() { give(env.BIOS, test.late) }

			s, err := newSettings(Config{DryRun: true, Platform: test.option, Handoff: "off"}, image.Config{})
			if err != nil {
				t.Fatal(err)
			}
			turn := onlyTurn
			turn.firstOfSeveral = test.others
			o, err := leasedMachinePort{heldLease: l, cfg: s, status: s.log.Status("")}.attempt(t.Context(), turn)
			var got string
			switch {
			case errors.Is(err, env.ErrYield) && o.inconclusive:
				got = "yield"
			case err != nil:
				got = report.Explain(err).Code
			default:
				got = cmp.Or(o.Cmdline, string(o.Action))
			}
			if asked := strings.Join(l.asked, " "); got != test.want || asked != test.asked {
				t.Errorf("got %s (%v) after asking as %q; want %s after %q", got, err, asked, test.want, test.asked)
			}
		})
	}
}
