package payload

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/sys/unix"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func file(t testing.TB, b []byte) *File {
	f, err := FromBytes("test", b)
	must(t, err)
	t.Cleanup(func() { must(t, f.Close()) })
	return f
}

func content(t testing.TB, f *File) []byte {
	t.Helper()
	b, err := io.ReadAll(f.Reader())
	must(t, err)
	return b
}

func noise(t testing.TB, size int) []byte {
	b := make([]byte, size)
	_, err := rand.NewChaCha8([32]byte{byte(size), byte(size >> 8)}).Read(b)
	must(t, err)
	return b
}

func join(t *testing.T, parts ...Initrd) *File {
	t.Helper()
	size, err := JoinedSize(parts)
	must(t, err)
	joined, err := Join(parts)
	must(t, err)
	t.Cleanup(func() { must(t, joined.Close()) })
	if joined.Size() != size {
		t.Errorf("joined %d bytes, after announcing %d", joined.Size(), size)
	}
	return joined
}

// onMachine makes the package see a machine with this much room for payloads.
func onMachine(t testing.TB, free int64) {
	real := root
	root = fstest.MapFS{"proc/meminfo": {Data: fmt.Appendf(nil, "MemTotal: 1 kB\nMemAvailable:  %d kB\n", (free+headroom)>>10)}}
	t.Cleanup(func() { root = real })
}

// Scripts join the same files again, in any order, after a failed boot.
func TestEveryPartSurvivesAnyJoins(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		var files []*File
		var want [][]byte
		for i := range 4 {
			want = append(want, noise(t, random.IntN(9000)*random.IntN(2)+random.IntN(5)))
			files = append(files, file(t, want[i]))
		}
		for range 4 {
			var parts []Initrd
			var whole []byte
			for n := range 1 + random.IntN(4) {
				i := random.IntN(len(files))
				if n > 0 {
					whole = append(whole, make([]byte, 4+(4-len(whole)%4)%4)...)
				}
				parts, whole = append(parts, Initrd{File: files[i]}), append(whole, want[i]...)
			}
			joined := join(t, parts...)
			files, want = append(files, joined), append(want, whole)
			i := random.IntN(len(files))
			descriptor, err := files[i].OSFile()
			must(t, err)
			if got, err := io.ReadAll(io.NewSectionReader(descriptor, 0, 1<<30)); err != nil || !bytes.Equal(got, want[i]) {
				t.Fatalf("the descriptor of file %d holds other bytes (%v)", i, err)
			}
			i = random.IntN(len(files))
			must(t, files[i].Close())
			files[i] = file(t, want[i])
			for i, f := range files {
				if !bytes.Equal(content(t, f), want[i]) {
					t.Fatalf("file %d changed", i)
				}
			}
		}
	}
}

func TestJoinKeepsNoSecondCopy(t *testing.T) {
	large := noise(t, 3*moveStep+1)
	first, second := file(t, []byte("microcode")), file(t, large)
	old, err := reopen(second.store.file, unix.O_RDONLY)
	must(t, err)
	onMachine(t, 0)
	joined := join(t, Initrd{File: first}, Initrd{File: second})
	var stat unix.Stat_t
	must(t, errors.Join(unix.Fstat(int(old.Fd()), &stat), old.Close()))
	if kept := stat.Blocks * 512; kept > HugePage {
		t.Errorf("the moved part still holds %d bytes", kept)
	}
	if !bytes.Equal(content(t, joined)[16:], large) {
		t.Error("the moved part changed")
	}
}

func TestWrappedFilesUnpackWithCpio(t *testing.T) {
	for size := range 5 {
		want := noise(t, size)
		joined := join(t, Initrd{File: file(t, want), Path: "/etc/site//key", Mode: 0o600, Mkdir: -1})
		cpio := exec.Command("busybox", "cpio", "-i")
		cpio.Dir, cpio.Stdin = t.TempDir(), joined.Reader()
		if out, err := cpio.CombinedOutput(); err != nil {
			t.Fatalf("cpio: %v\n%s", err, out)
		}
		got, err := os.ReadFile(cpio.Dir + "/etc/site/key")
		must(t, err)
		info, err := os.Stat(cpio.Dir + "/etc/site/key")
		must(t, err)
		if !bytes.Equal(got, want) || info.Mode() != 0o600 {
			t.Errorf("unpacked %q with mode %v, want %q", got, info.Mode(), want)
		}
	}
	for _, path := range []string{"/", "TRAILER!!!", "a\x00b", strings.Repeat("a", 4096)} {
		if _, err := Join([]Initrd{{File: file(t, nil), Path: path}}); err == nil {
			t.Errorf("the path %.20q was taken", path)
		}
	}
}

// A lease is refused while a file has a writer, by the count that kexec reads.
func TestKexecGetsAFileWithNoWriter(t *testing.T) {
	d, err := NewDraft("test")
	must(t, err)
	memory, err := d.Map(HugePage + 5)
	must(t, err)
	must(t, d.Commit(HugePage+1, HugePage+5))
	copy(memory[HugePage:], "hello")
	f, err := d.Finish()
	must(t, err)
	joined := join(t, Initrd{File: f}, Initrd{File: file(t, []byte("world"))})
	must(t, f.Close())
	descriptor, err := joined.OSFile()
	must(t, err)
	if _, err := unix.FcntlInt(descriptor.Fd(), unix.F_SETLEASE, unix.F_RDLCK); err != nil {
		t.Errorf("the file still has a writer: %v", err)
	}
	_, err = unix.FcntlInt(descriptor.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
	must(t, err)
	if got := string(content(t, joined)[HugePage:]); got != "hello\x00\x00\x00\x00\x00\x00\x00world" {
		t.Errorf("the file ends in %q", got)
	}
}

func TestScriptOnlyFilesCannotBoot(t *testing.T) {
	f := file(t, []byte("#!ipxe"))
	f.ScriptOnly = true
	_, asKernel := f.OSFile()
	_, asInitrd := Join([]Initrd{{File: f, Path: "init"}})
	_, unpacked := Unpack(t.Context(), f)
	for _, err := range []error{asKernel, asInitrd, unpacked} {
		if !errors.Is(err, ErrScriptOnly) {
			t.Errorf("got %v", err)
		}
	}
}

func TestTooLittleMemoryGivesBothSizes(t *testing.T) {
	onMachine(t, 1<<20)
	d, err := NewDraft("the initrd")
	must(t, err)
	_, err = d.Map(3 << 30)
	if want := "the initrd needs 3.00 GiB of memory, and only 1.0 MiB is free"; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
	_, err = d.Write(make([]byte, 2<<20))
	if want := "the initrd needs at least 2.0 MiB of memory, and only 1.0 MiB is free"; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
	must(t, d.Close())
}

func TestAPlanTakesAtMostHalfOfTheFreeMemory(t *testing.T) {
	const half = 32 << 20
	onMachine(t, 2*half+headroom)
	bomb := file(t, packed(t, gzip.NewWriter, strings.Repeat("0", half)))
	end := LimitToHalf()
	held, err := FromBytes("the kernel", make([]byte, half/2))
	must(t, err)
	refusal := func(err error) string {
		if tooLarge, ok := errors.AsType[*TooLargeError](err); ok {
			return fmt.Sprint(tooLarge.Limit>>20, " MiB ", tooLarge.Reason)
		}
		return fmt.Sprint(err)
	}
	_, err = Unpack(t.Context(), bomb)
	for _, err := range []error{err, CheckMemory("the initrd", half)} {
		if got := refusal(err); got != "16 MiB "+budgetReason {
			t.Errorf("with a quarter of the memory held, got %s", got)
		}
	}
	must(t, held.Close())
	must(t, CheckMemory("the initrd", half))
	end()
	must(t, CheckMemory("the initrd", 2*half))
}

func TestAControlGroupBoundsMemory(t *testing.T) {
	machine := fstest.MapFS{}
	for name, data := range map[string]string{
		"proc/meminfo":                   "MemAvailable: 8388608 kB\n",
		"proc/self/cgroup":               "0::/a/b\n",
		"sys/fs/cgroup/a/b/memory.max":   "max\n",
		"sys/fs/cgroup/a/memory.max":     "1073741824\n",
		"sys/fs/cgroup/a/memory.current": "536870912\n",
		"sys/fs/cgroup/a/memory.stat":    "inactive_file 268435456\nactive_file 0\n",
	} {
		machine[name] = &fstest.MapFile{Data: []byte(data)}
	}
	if got, want := available(machine), int64(768<<20-headroom); got != want {
		t.Errorf("%d bytes are available, want %d", got, want)
	}
}

func packed[W io.WriteCloser](t testing.TB, newWriter func(io.Writer) W, s string) []byte {
	var out bytes.Buffer
	w := newWriter(&out)
	_, err := io.WriteString(w, s)
	must(t, errors.Join(err, w.Close()))
	return out.Bytes()
}

func TestUnpack(t *testing.T) {
	members := append(packed(t, gzip.NewWriter, "ker"), packed(t, gzip.NewWriter, "nel")...)
	for _, b := range [][]byte{members, append(bytes.Clone(members), 0, 0, 6), packed(t, zlib.NewWriter, "kernel")} {
		f, err := Unpack(t.Context(), file(t, b))
		must(t, err)
		if got := string(content(t, f)); got != "kernel" {
			t.Errorf("unpacked %q", got)
		}
		must(t, f.Close())
	}
	if _, err := Unpack(t.Context(), file(t, members[:len(members)-1])); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a cut file gave %v", err)
	}
	if _, err := Unpack(t.Context(), file(t, []byte("<html>"))); !errors.Is(err, ErrNotCompressed) {
		t.Errorf("a page gave %v", err)
	}
}
