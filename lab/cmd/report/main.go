// Command report is the init of the lab's second kernels. It prints the command
// line and the files that it was started with, and then idles.
package main

import (
	"crypto/md5"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/ibboot/ibboot/lab/internal/wire"
)

func main() {
	if err := report(); err != nil {
		fmt.Println("report:", err)
		os.Exit(1)
	}
	for {
		time.Sleep(time.Hour)
	}
}

func report() error {
	if err := os.MkdirAll("/proc", 0o755); err != nil {
		return err
	}
	if err := syscall.Mount("proc", "/proc", "proc", 0, ""); err != nil {
		return fmt.Errorf("mounting /proc: %w", err)
	}
	cmdline, err := os.ReadFile("/proc/cmdline")
	if err != nil {
		return err
	}
	r := wire.Report{
		Cmdline: strings.TrimSuffix(string(cmdline), "\n"),
		Payload: map[string]string{},
		Ballast: map[string]string{},
		Marks:   map[string]string{},
		Modes:   map[string]uint32{},
	}
	err = errors.Join(
		eachFile("/payload/", func(name string, data []byte, _ fs.FileMode) {
			sum := sha256.Sum256(data)
			r.Payload[name] = hex.EncodeToString(sum[:])
		}),
		eachFile("/ballast/", func(name string, data []byte, _ fs.FileMode) {
			r.Ballast[name] = fmt.Sprintf("%x", md5.Sum(data))
		}),
		eachFile("/marks/", func(name string, data []byte, mode fs.FileMode) {
			r.Marks[name], r.Modes[name] = string(data), uint32(mode.Perm())
		}))
	if err != nil {
		return err
	}
	line, err := json.Marshal(r)
	if err != nil {
		return err
	}
	// From here on, no kernel message may break into the line.
	const consoleOff = 6
	if _, err := syscall.Klogctl(consoleOff, nil); err != nil {
		return fmt.Errorf("silencing the kernel: %w", err)
	}
	_, err = fmt.Printf("\n%s%s\n", wire.ReportPrefix, line)
	return err
}

func eachFile(dir string, visit func(name string, data []byte, mode fs.FileMode)) error {
	return filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if path == dir && errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil || info.IsDir() {
			return err
		}
		return view(path, int(info.Size()), func(data []byte) { visit(strings.TrimPrefix(path, dir), data, info.Mode()) })
	})
}

// view maps a file, since there may be no memory for a copy.
func view(path string, size int, use func([]byte)) error {
	if size == 0 {
		use(nil)
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	data, err := syscall.Mmap(int(file.Fd()), 0, size, syscall.PROT_READ, syscall.MAP_SHARED|syscall.MAP_POPULATE)
	if err == nil {
		use(data)
		err = syscall.Munmap(data)
	}
	return errors.Join(err, file.Close())
}
