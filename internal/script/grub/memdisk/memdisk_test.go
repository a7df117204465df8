package memdisk_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/script/grub/memdisk"
)

// tools are other people's programs, which make $disk of the working folder.
var tools = map[string]string{
	"GNU tar":        "tar -cf $disk .",
	"ustar":          "tar --format=ustar -cf $disk *",
	"cpio":           "find . | busybox cpio -o -H newc >$disk",
	"FAT12":          "mformat -C -T 4000 -i $disk && mcopy -s -i $disk * ::",
	"FAT16":          "mformat -C -T 8000 -c 1 -i $disk && mcopy -s -i $disk * ::",
	"FAT32":          "mformat -C -F -T 70000 -c 1 -i $disk && mcopy -s -i $disk * ::",
	"SquashFS, xz":   "mksquashfs . $disk -comp xz",
	"SquashFS, gzip": "mksquashfs . $disk -comp gzip -b 4096 -always-use-fragments",
	"SquashFS, bare": "mksquashfs . $disk -noI -noD -no-fragments",
}

func pack(t testing.TB, command string, files map[string]string) []byte {
	dir, disk := t.TempDir(), filepath.Join(t.TempDir(), "disk")
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	cmd := exec.CommandContext(t.Context(), "sh", "-c", command)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "disk="+disk)
	output, err := cmd.CombinedOutput()
	image, readErr := os.ReadFile(disk)
	if err != nil || readErr != nil {
		t.Fatalf("%s: %v\n%s", command, errors.Join(err, readErr), output)
	}
	return image
}

// read returns the start of a file, or "a folder".
func read(disk []byte, name string) (string, error) {
	f, err := memdisk.Find(io.NewSectionReader(bytes.NewReader(disk), 0, int64(len(disk))), name)
	if err != nil || f.IsDir {
		return "a folder", err
	}
	content, err := io.ReadAll(io.LimitReader(f.Content, 1<<20))
	if err == nil && int64(len(content)) != min(f.Size, 1<<20) {
		err = fmt.Errorf("got %d of %d bytes", len(content), f.Size)
	}
	return string(content), err
}

func TestEachFormat(t *testing.T) {
	noise := make([]byte, 300_000)
	if _, err := rand.NewChaCha8([32]byte{}).Read(noise); err != nil {
		t.Fatal(err)
	}
	files := map[string]string{
		"grub.cfg": "boot", "empty": "", "boot/grub/A long name.config": "long", "fonts/noise": string(noise),
		"holes": strings.Repeat("\x00", 270_000) + "end", strings.Repeat("deep/", 25) + "file": "deep",
	}
	for i := range 400 { // more than a block of inodes, and of names
		files[fmt.Sprintf("nodes/the-node-number-%d", i)] = fmt.Sprint(i)
	}
	for format, command := range tools {
		t.Run(format, func(t *testing.T) {
			disk := pack(t, command, files)
			for name, want := range files {
				if got, err := read(disk, "/"+name); got != want || err != nil {
					t.Fatalf("%s: got %.20q, %v", name, got, err)
				}
			}
			for _, name := range []string{"", "/", "/boot", "//boot/grub/"} {
				if got, err := read(disk, name); got != "a folder" || err != nil {
					t.Errorf("%q: got %.20q, %v", name, got, err)
				}
			}
			for _, name := range []string{"/grub", "/boo", "/grub.cfg/a", "/nodes/absent"} {
				if _, err := read(disk, name); !errors.Is(err, fs.ErrNotExist) {
					t.Errorf("%s: %v", name, err)
				}
			}
		})
	}
}

// None of these may pass for a disk that lacks the file.
func TestWhatCannotBeRead(t *testing.T) {
	for _, command := range []string{
		"mksquashfs . $disk -comp lzo", "mv a b; ln -s b a; tar -cf $disk .", "mv a b; ln -s b a; mksquashfs . $disk", "cp a $disk", "tar -c a | head -c 600 >$disk",
	} {
		if got, err := read(pack(t, command, map[string]string{"a": strings.Repeat("a", 1000)}), "/a"); err == nil || errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s: got %.20q, %v", command, got, err)
		}
	}
}

func FuzzFind(f *testing.F) {
	for _, command := range tools {
		disk := pack(f, command, map[string]string{"boot/grub.cfg": strings.Repeat("boot\n", 200)})
		f.Add(disk[:min(len(disk), 64<<10)])
	}
	f.Fuzz(func(t *testing.T, disk []byte) {
		if _, err := read(disk, "/boot/grub.cfg"); err != nil && strings.HasPrefix(err.Error(), "got ") {
			t.Error(err)
		}
	})
}
