package restage

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/ibboot/ibboot/internal/report"
)

// HookDir holds the programs that a site runs between the load and the shutdown.
const HookDir = "/etc/ibboot/reboot.d"

const hookTimeout = 5 * time.Minute

// leftOver matches what editors and package managers leave beside a file.
var leftOver = regexp.MustCompile(`^[.#]|~$|\.(bak|orig|swp|rpm\w+|dpkg-\w+)$`)

// Hooks are the paths of a site's programs, in order.
type Hooks []string

// FindHooks refuses a hook that could not run, since passing over it might leave a
// GPU unusable after the jump.
func FindHooks(dir string) (hooks Hooks, _ error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		if !entry.IsDir() && !leftOver.MatchString(entry.Name()) {
			path := filepath.Join(dir, entry.Name())
			if err := checkHook(path); err != nil {
				return nil, report.Advise(err, report.NeedsFirmware, "mend the hook, or remove it")
			}
			hooks = append(hooks, path)
		}
	}
	return hooks, nil
}

func checkHook(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() || info.Mode()&0o100 == 0 {
		return fmt.Errorf("the hook %s is not executable", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	start, err := io.ReadAll(io.LimitReader(file, 256))
	switch line, _, _ := bytes.Cut(start, []byte("\n")); {
	case err != nil, bytes.HasPrefix(start, []byte("\x7fELF")):
	case !bytes.HasPrefix(line, []byte("#!")):
		err = fmt.Errorf("the hook %s does not begin with #!; a byte order mark may come first", path)
	case bytes.HasSuffix(line, []byte("\r")):
		err = fmt.Errorf("the hook %s has Windows line ends, which Linux cannot run", path)
	}
	return errors.Join(err, file.Close())
}

// Run runs each hook, up to the first that fails.
func (h Hooks) Run(ctx context.Context, log report.Logger) error {
	for _, path := range h {
		log.Printf("waiting for the hook %s", path)
		bounded, cancel := context.WithTimeoutCause(ctx, hookTimeout, fmt.Errorf("still running after %v", hookTimeout))
		_, err := run(bounded, path)
		if cancel(); err != nil {
			return report.Advise(fmt.Errorf("the hook %w", err), report.NeedsFirmware, "run the hook by hand; what earlier hooks did is not undone")
		}
	}
	return nil
}
