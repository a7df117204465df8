package kexec

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
	"github.com/ibboot/ibboot/internal/report"
)

const mib, gib = 1 << 20, 1 << 30

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func unlocked(mode Mode) Loader {
	return Loader{Mode: mode, SecureBoot: func() bool { return false }}
}

func file(t *testing.T, b []byte) *payload.File {
	f, err := payload.FromBytes("test", b)
	must(t, err)
	t.Cleanup(func() { must(t, f.Close()) })
	return f
}

// hollow returns a file of zeros that takes no memory.
func hollow(t *testing.T, size int64) *payload.File {
	d, err := payload.NewDraft("test")
	must(t, err)
	memory, err := d.Reserve(0)
	must(t, err)
	must(t, memory.Truncate(size))
	f, err := d.Finish()
	must(t, err)
	t.Cleanup(func() { must(t, f.Close()) })
	return f
}

func gzipped(t testing.TB, b []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := w.Write(b)
	must(t, errors.Join(err, w.Close()))
	return out.Bytes()
}

func zstded(t testing.TB, b []byte) []byte {
	w, err := zstd.NewWriter(nil)
	must(t, err)
	packed := w.EncodeAll(b, nil)
	must(t, w.Close())
	return packed
}

// countShort takes four bytes off the size in a zboot header.
func countShort(zboot []byte) []byte {
	binary.LittleEndian.PutUint32(zboot[12:], binary.LittleEndian.Uint32(zboot[12:])-4)
	return zboot
}

func content(t *testing.T, f *os.File) string {
	if f == nil {
		return "none"
	}
	b, err := io.ReadAll(io.NewSectionReader(f, 0, mib))
	must(t, err)
	return string(b)
}

func TestLoadPassesTheRightBytes(t *testing.T) {
	image := sample.Image()
	for _, c := range []struct {
		name, arch     string
		kernel, loaded []byte
		parts          []string
		initrd         string
	}{
		{"bzImage", "amd64", sample.BzImage(), sample.BzImage(), []string{"one", "two"}, "one\x00\x00\x00\x00\x00two"},
		{"empty initrd", "amd64", sample.BzImage(), sample.BzImage(), []string{""}, "none"},
		{"Image", "arm64", image, image, nil, "none"},
		{"gzip", "arm64", append(gzipped(t, image), "trailer"...), image, []string{"one"}, "one"},
		{"zboot gzip", "arm64", sample.Zboot("gzip", gzipped(t, image)), image, nil, "none"},
		{"zboot zstd", "arm64", sample.Signed(sample.Zboot("zstd22", zstded(t, image))), image, nil, "none"},
		{"zboot that counts its trailer", "arm64", sample.Zboot("zstd", append(zstded(t, image), "size"...)), image, nil, "none"},
		{"zboot that counts short", "arm64", countShort(sample.Zboot("gzip", gzipped(t, image))), image, nil, "none"},
	} {
		t.Run(c.name, func(t *testing.T) {
			e := payload.Entry{Kernel: file(t, c.kernel), Cmdline: "quiet"}
			for _, part := range c.parts {
				e.Initrds = append(e.Initrds, payload.Initrd{File: file(t, []byte(part))})
			}
			m, loads := anyMachine(Auto, c.arch), 0
			m.fileLoad = func(kernel, initrd *os.File, cmdline string) error {
				loads++
				if content(t, kernel) != string(c.loaded) || content(t, initrd) != c.initrd || cmdline != "quiet" {
					t.Errorf("loaded %d bytes, the initrd %q and %q", len(content(t, kernel)), content(t, initrd), cmdline)
				}
				return nil
			}
			m.directLoad = func(_ context.Context, kernel, initrd []byte, cmdline string) error {
				loads++
				if !bytes.Equal(kernel, c.loaded) || cmp.Or(string(initrd), "none") != c.initrd || cmdline != "quiet" {
					t.Errorf("loaded %d bytes directly, the initrd %q and %q", len(kernel), initrd, cmdline)
				}
				return nil
			}
			// A script may try again with the same files.
			for _, m.mode = range []Mode{Direct, Auto, File, Direct} {
				must(t, errors.Join(m.load(t.Context(), e, report.Lines(nil)), unlocked(m.mode).CheckFor(c.arch, e, report.Lines(nil))))
			}
			if loads != 4 {
				t.Errorf("%d loads, want 4", loads)
			}
		})
	}
}

func TestNotAKernel(t *testing.T) {
	image, packed := sample.Image(), gzipped(t, sample.Image())
	flipped := bytes.Clone(packed)
	flipped[len(flipped)-6] ^= 1
	for _, c := range []struct {
		file []byte
		kind sniff.Kind
		says string
	}{
		{[]byte("<html><title>Sign in</title>"), sniff.HTML, `an HTML page ("Sign in")`},
		{sample.BzImage(), sniff.Kernel, "for amd64, and the node is arm64"},
		{image[:3000], sniff.TruncatedKernel, "3000 of 4096 bytes"},
		{gzipped(t, image[:3000]), sniff.TruncatedKernel, "3000 of 4096 bytes"},
		{packed[:len(packed)-1], sniff.TruncatedKernel, "gzip data ends early"},
		{flipped, sniff.Kernel, "damaged"},
		{sample.Zboot("zstd", []byte("nonsense")), sniff.Kernel, "damaged"},
		{sample.Zboot("lzo", nil), sniff.Kernel, "packed with lzo"},
		{sample.Zboot("gzip", gzipped(t, packed)), sniff.Kernel, "packed twice"},
		{sample.Zboot("gzip", gzipped(t, []byte("words"))), sniff.Text, "words"},
	} {
		err := unlocked(Auto).CheckFor("arm64", payload.Entry{Kernel: file(t, c.file)}, report.Lines(nil))
		if e, ok := errors.AsType[*NotKernelError](err); !ok || e.Kind != c.kind || !strings.Contains(e.Error(), c.says) {
			t.Errorf("got %v; want %s, with %q", err, c.kind, c.says)
		}
	}
}

func TestScriptOnlyIsNeverUnpacked(t *testing.T) {
	f := file(t, gzipped(t, sample.Image()))
	f.ScriptOnly = true
	if err := unlocked(Auto).CheckFor("arm64", payload.Entry{Kernel: f}, report.Lines(nil)); !errors.Is(err, payload.ErrScriptOnly) {
		t.Errorf("got %v", err)
	}
}

func TestCancelledLoadStagesNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for arch, kernel := range map[string][]byte{"amd64": sample.BzImage(), "arm64": gzipped(t, sample.Image())} {
		for _, mode := range []Mode{File, Direct} {
			if err := anyMachine(mode, arch).load(ctx, payload.Entry{Kernel: file(t, kernel)}, report.Lines(nil)); !errors.Is(err, context.Canceled) {
				t.Errorf("%s, %s: got %v", arch, mode, err)
			}
		}
	}
}

func wantTooLarge(t *testing.T, err error, says string) {
	t.Helper()
	if says == "" {
		must(t, err)
	} else if !errs.Has[*payload.TooLargeError](err) || !strings.Contains(err.Error(), says) {
		t.Errorf("got %v, want too large with %q", err, says)
	}
}

func TestCommandLine(t *testing.T) {
	check := func(arch string, kernel []byte, cmdline string) error {
		return unlocked(Auto).CheckFor(arch, payload.Entry{Kernel: file(t, kernel), Cmdline: cmdline}, report.Lines(nil))
	}
	wantTooLarge(t, check("amd64", sample.BzImage(), strings.Repeat("x", 2016)), "")
	wantTooLarge(t, check("amd64", sample.BzImage(), strings.Repeat("x", 2017)), "2016 bytes")
	wantTooLarge(t, check("arm64", sample.Image(), strings.Repeat("x", 2047)), "")
	wantTooLarge(t, check("arm64", sample.Image(), strings.Repeat("x", 2048)), "2047 bytes")
	if !errs.Has[*RefusedError](check("amd64", sample.BzImage(), "a\x00b")) {
		t.Error("a NUL was not refused")
	}
}

func TestOldKernelIsAdvisedNo5lvl(t *testing.T) {
	if advice := explain(unix.ENOEXEC, signing{}, policy{}).Next; !strings.Contains(advice, "no5lvl") {
		t.Errorf("the advice is %q", advice)
	}
}

func TestRefusalsInWords(t *testing.T) {
	for _, c := range []struct {
		errno  unix.Errno
		signed bool
		policy policy
		says   string
	}{
		{unix.EPERM, false, policy{unprivileged: true}, "CAP_SYS_BOOT"},
		{unix.EPERM, false, policy{disabled: true}, "kexec_load_disabled"},
		{unix.EPERM, true, policy{noLoadsLeft: true}, "kexec_load_limit_reboot"},
		{unix.EPERM, false, policy{}, "lockdown, as under Secure Boot, and the new kernel is not signed ("},
		{unix.EPERM, true, policy{}, "not signed with a key that it trusts"},
		{unix.ENODATA, false, policy{}, "is not signed"},
		{unix.ELIBBAD, false, policy{}, "is not signed"},
		{unix.ELIBBAD, true, policy{}, "cannot read"},
		{unix.ENOKEY, true, policy{}, "does not know the key"},
		{unix.EKEYREJECTED, true, policy{}, "signature is damaged"},
		{unix.ENOSYS, false, policy{}, "no kexec_file_load"},
		{unix.EADDRNOTAVAIL, false, policy{}, "no room"},
		{unix.EINVAL, false, policy{}, "invalid argument"},
	} {
		kernel := signing{err: sniff.ErrUnsigned}
		if c.signed {
			kernel.err = nil
		}
		err := explain(fmt.Errorf("load(token=secret) = %w", c.errno), kernel, c.policy)
		if s := err.Error(); !errors.Is(err, c.errno) || !strings.Contains(s, c.says) || strings.Contains(s, "secret") || err.Next == "" {
			t.Errorf("%v became %q, advising %q; want %q", c.errno, s, err.Next, c.says)
		}
	}
}

func TestDirectRefusalsInWords(t *testing.T) {
	for _, c := range []struct {
		errno  unix.Errno
		policy policy
		says   string
	}{
		{unix.ENOSYS, policy{}, "no kexec_load"},
		{unix.EPERM, policy{}, "forbids kexec=direct"},
		{unix.EACCES, policy{}, "forbids kexec=direct"},
		{unix.EPERM, policy{unprivileged: true}, "CAP_SYS_BOOT"},
		{unix.EPERM, policy{disabled: true}, "kexec_load_disabled"},
		{unix.ENOMEM, policy{}, "no room"},
	} {
		if err := explainDirect(c.errno, c.policy); !errors.Is(err, c.errno) || !strings.Contains(err.Error(), c.says) || err.Next == "" {
			t.Errorf("%v became %q, advising %q; want %q", c.errno, err, err.Next, c.says)
		}
	}
}

func sampleKernel(t *testing.T) sniff.Info {
	f := file(t, sample.BzImage())
	return f.Inspect()
}
