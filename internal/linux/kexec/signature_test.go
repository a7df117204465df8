package kexec

import (
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/lab/fixture"
)

func TestATrialNamesTheSignerAndTheRemedy(t *testing.T) {
	issuer := fixture.NewIssuer(t, "Other CA")
	sign := func(program []byte) []byte { return []byte(issuer.Sign(t, "Other Signer", string(program))) }
	bare, signed := sample.Image(), sign(sample.Image())
	changed := slices.Clone(signed)
	changed[2048]++
	const signer, trusted = `signed by "Other Signer" under "Other CA"`, `trusts: "Site CA"`
	for name, c := range map[string]struct {
		kernel, shown []byte
		errno         unix.Errno
		says          []string
	}{
		"accepted":            {signed, signed, unix.EBADF, nil},
		"unsigned":            {bare, bare, unix.ENODATA, []string{"is not signed (", "serve the distribution's signed kernel"}},
		"unknown key":         {signed, signed, unix.ENOKEY, []string{signer, `enrol "Other CA"`, "shim", trusted}},
		"lockdown":            {signed, signed, unix.EPERM, []string{"lockdown", signer, trusted}},
		"changed in lockdown": {changed, changed, unix.EPERM, []string{"has changed since it was " + signer, "copy the kernel"}},
		"revoked":             {signed, signed, unix.EKEYREJECTED, []string{signer, "dbx"}},
		"gzip":                {gzipped(t, signed), signed, unix.ENOKEY, []string{signer, trusted}},
		"both signed":         {sign(sample.Zboot("gzip", gzipped(t, signed))), signed, unix.ENOKEY, []string{signer, trusted}},
		"only the zboot":      {sign(sample.Zboot("gzip", gzipped(t, bare))), bare, unix.ENODATA, []string{`by "Other Signer"`, "only its zboot wrapper", "unpack the kernel"}},
		"no such call":        {signed, signed, unix.ENOSYS, []string{"no kexec_file_load, and Secure Boot", "CONFIG_KEXEC_FILE"}},
		"another's trial":     {signed, signed, unix.EBUSY, []string{"try again"}},
	} {
		m := Loader{Mode: Auto, SecureBoot: func() bool { return true }}.otherMachine("arm64")
		m.trustedKeys = func() []string { return []string{`"Site CA"`} }
		m.fileTrial = func(kernel *os.File) error {
			if content(t, kernel) != string(c.shown) {
				t.Errorf("%s: the running kernel is shown other bytes than a load would show it", name)
			}
			return c.errno
		}
		err := m.try(t.Context(), payload.Entry{Kernel: file(t, c.kernel)}, report.Lines(nil))
		if err == nil || c.says == nil {
			if err != nil || c.says != nil {
				t.Errorf("%s: got %v", name, err)
			}
			continue
		}
		fault := report.Explain(err)
		said := fault.Cause + "\n" + strings.Join(fault.Next, "\n")
		if slices.ContainsFunc(c.says, func(s string) bool { return !strings.Contains(said, s) }) || strings.Contains(said, trusted) != slices.Contains(c.says, trusted) {
			t.Errorf("%s: got %q, want %q", name, said, c.says)
		}
		if want := c.errno != unix.EBUSY; ForSignature(err) != want {
			t.Errorf("%s: ForSignature is not %v", name, want)
		}
	}
}

func TestATrialUsesUpNoneOfALimitedNumberOfLoads(t *testing.T) {
	m := Loader{Mode: Auto, SecureBoot: func() bool { return true }}.otherMachine("arm64")
	m.countsLoads = func() bool { return true }
	m.fileTrial = func(*os.File) error {
		t.Error("the running kernel is called")
		return unix.EBADF
	}
	fixture.Check(t, m.try(t.Context(), payload.Entry{Kernel: file(t, sample.Image())}, report.Lines(nil)))
}

func TestTheProbeOfKexecLoad(t *testing.T) {
	for name, c := range map[string]struct {
		counted bool
		policy  policy
		answer  unix.Errno
		barred  bool
	}{
		"allowed":              {answer: unix.EINVAL},
		"not built":            {answer: unix.ENOSYS, policy: policy{unprivileged: true}, barred: true},
		"forbidden alone":      {answer: unix.EPERM, barred: true},
		"both calls forbidden": {answer: unix.EPERM, policy: policy{disabled: true}},
		"loads are counted":    {answer: unix.EPERM, counted: true},
	} {
		probed := false
		why := barredByKernel(c.counted, c.policy, func() unix.Errno { probed = true; return c.answer })
		if probed == c.counted || (why != nil) != c.barred {
			t.Errorf("%s: probed is %v, and the bar is %v", name, probed, why)
		}
	}
}

const procKeys = `0a000001 I------     1 perm 1f0b0000     0     0 keyring   .platform: 2
0a000002 I------     1 perm 1f0b0000     0     0 keyring   .blacklist: 1
0b000001 I------     1 perm 1f010000     0     0 asymmetri Microsoft Corporation UEFI CA 2011: 13adbf43: X509.rsa 988a1bd4 []
0b000002 I------     2 perm 1f010000     0     0 asymmetri Site: Boot CA: 6ccece7e: X509.rsa bb419ea1 []
0b000003 I------     1 perm 1f010000     0     0 asymmetri sforshee: 00b28ddf: X509.rsa []
`

func TestOnlyKeysForKexecAreNamed(t *testing.T) {
	members := map[int][]string{0x0a000001: {"0b000002", "0b000001"}, 0x0a000002: {"0b000003"}}
	got := keysIn(procKeys, func(keyring int) []string { return members[keyring] })
	if want := []string{`"Microsoft Corporation UEFI CA 2011"`, `"Site: Boot CA"`}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzKeysIn(f *testing.F) {
	f.Add(procKeys)
	f.Fuzz(func(t *testing.T, list string) {
		if names := keysIn(list, func(int) []string { return nil }); names != nil {
			t.Errorf("empty keyrings hold %q", names)
		}
	})
}
