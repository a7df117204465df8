// Package image holds what the builder writes into an image and the loader reads
// back: the site's settings, and the mark by which ibboot knows its own image.
package image

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/ibboot/ibboot/internal/linux/cmdline"
	"github.com/ibboot/ibboot/internal/text"
)

// Path is where an image keeps its Config, relative to its root.
const Path = "etc/ibboot/site.json"

// version counts changes to the stored form that an older reader must not
// overlook, since overlooking a trust setting would switch it off.
const version = 1

// Config is a site's built-in settings. The zero value is a stock image.
type Config struct {
	// Defaults are options as NAME=VALUE, applied before kernel arguments.
	Defaults []string `json:"defaults,omitempty"`
	// CA holds the PEM certificates that HTTPS and imgverify trust.
	CA string `json:"ca,omitempty"`
	// Keys are minisign public keys in base64. With any, every file must be
	// signed by one of them.
	Keys []string `json:"keys,omitempty"`
	// HTTPSScripts accepts unsigned scripts and configs from servers that CA
	// vouches for.
	HTTPSScripts bool `json:"https_scripts,omitempty"`
}

type stored struct {
	Version int `json:"version"`
	Config
}

// Locked reports whether the image boots only signed files.
func (c Config) Locked() bool { return len(c.Keys) > 0 }

// Append returns the built-in value of the append option.
func (c Config) Append() (args string) {
	for _, pair := range c.Defaults {
		if name, value, _ := strings.Cut(pair, "="); strings.EqualFold(strings.TrimSpace(name), "append") {
			args = cmdline.Normalize(text.Unquote(value))
		}
	}
	return args
}

// Encode returns the content of the file at Path.
func (c Config) Encode() ([]byte, error) {
	data, err := json.MarshalIndent(stored{version, c}, "", "\t")
	return append(data, '\n'), err
}

// Load reads the Config under root. Only a missing file means a stock image.
func Load(root fs.FS) (Config, error) {
	data, err := fs.ReadFile(root, Path)
	if errors.Is(err, fs.ErrNotExist) {
		return Config{}, nil
	}
	if err != nil {
		return Config{}, err
	}
	var s stored
	if err := json.Unmarshal(data, &s); err != nil {
		return Config{}, fmt.Errorf("/%s: %w", Path, err)
	}
	if s.Version != version {
		return Config{}, fmt.Errorf("/%s has format version %d; this ibboot reads version %d", Path, s.Version, version)
	}
	return s.Config, nil
}
