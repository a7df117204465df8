package kmod

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/linux/cmdline"
	"github.com/ibboot/ibboot/internal/linux/rootfs"
	"github.com/ibboot/ibboot/internal/text"
)

// Directive is one command in a file of modprobe.d or depmod.d.
type Directive struct {
	Place   string // as FILE:LINE
	Command string // in lower case
	Args    []string
}

// maxConfigSize is far above that of any real file.
const maxConfigSize = 1 << 20

// ReadConfig returns the directives of a system's modprobe.d or depmod.d, in the
// order in which kmod reads them: by the file's name, whatever its directory.
func ReadConfig(root rootfs.Root, directory string) ([]Directive, error) {
	files := map[string]string{}
	// A file hides those of the same name in the directories before it.
	for _, parent := range []string{"lib", "usr/lib", "usr/local/lib", "run", "etc"} {
		entries, err := root.ReadDir(root.Join(parent, directory))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, entry := range entries {
			if name := entry.Name(); strings.HasSuffix(name, ".conf") && !strings.HasPrefix(name, ".") {
				files[name] = root.Join(parent, directory, name)
			}
		}
	}
	var directives []Directive
	for _, name := range slices.Sorted(maps.Keys(files)) {
		content, err := readConfigFile(root, files[name])
		if err != nil {
			return nil, err
		}
		directives = append(directives, parseConfig(files[name], content)...)
	}
	return directives, nil
}

// readConfigFile finds nothing in a link to /dev/null, which is how a file is
// masked. An image may have no /dev.
func readConfigFile(root rootfs.Root, path string) ([]byte, error) {
	path, err := root.Resolve(path)
	if err != nil {
		return nil, err
	}
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist), err == nil && !info.Mode().IsRegular():
		return nil, nil
	case err == nil && info.Size() > maxConfigSize:
		return nil, fmt.Errorf("%s is over %s, too large for a list of module options", path, text.Size(maxConfigSize))
	}
	return os.ReadFile(path)
}

// unescape joins a line to the next at a backslash, as kmod does, and takes any
// other character after one as it is.
var unescape = strings.NewReplacer("\\\n", "", `\\`, `\`, `\`, "")

func parseConfig(file string, content []byte) (directives []Directive) {
	lines := slices.Collect(strings.Lines(text.Clean(content)))
	for i := 0; i < len(lines); i++ {
		first := i
		for i+1 < len(lines) && strings.HasSuffix(strings.ReplaceAll(lines[i], `\\`, ""), "\\\n") {
			i++
		}
		line := strings.TrimSpace(unescape.Replace(strings.Join(lines[first:i+1], "")))
		var words []string
		for _, word := range cmdline.Split(line) {
			if line[word.Start] == '#' {
				break
			}
			words = append(words, word.Text)
		}
		if len(words) > 0 {
			directives = append(directives, Directive{fmt.Sprintf("%s:%d", file, first+1), strings.ToLower(words[0]), words[1:]})
		}
	}
	return directives
}
