package initramfs

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/fetch/trust"
	"github.com/ibboot/ibboot/internal/image"
	"github.com/ibboot/ibboot/internal/text"
)

func (b *builder) addSite() error {
	b.begin("settings")
	if b.HTTPSScripts && (len(b.Keys) == 0 || len(b.CA) == 0) {
		return errors.New("trusting scripts by HTTPS needs both a CA and keys")
	}
	for _, option := range b.Defaults {
		if name, _, ok := strings.Cut(option, "="); !ok || name == "" {
			return fmt.Errorf("the default %q is not NAME=VALUE", option)
		}
	}
	if len(b.Defaults)+len(b.CA)+len(b.Keys) == 0 {
		return nil
	}
	certificates, caErr := parseEach(b.CA, trust.ParseCA)
	keys, err := parseEach(b.Keys, trust.ParseKey)
	if err := errors.Join(caErr, err); err != nil {
		return err
	}
	config := image.Config{Defaults: b.Defaults, CA: strings.Join(certificates, ""), Keys: keys, HTTPSScripts: b.HTTPSScripts}
	content, err := config.Encode()
	if err != nil {
		return err
	}
	return b.file(image.Path, content, 0o644)
}

// parseEach returns what the files hold, without repeats.
func parseEach(files []string, parse func([]byte) (string, error)) ([]string, error) {
	var found []string
	for _, file := range files {
		data, err := readSmall(file)
		if err != nil {
			return nil, err
		}
		parsed, err := parse(data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		if !slices.Contains(found, parsed) {
			found = append(found, parsed)
		}
	}
	return found, nil
}

func readSmall(name string) ([]byte, error) {
	const limit = 1 << 20
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if len(data) > limit {
		err = fmt.Errorf("%s is over %s, too large for keys or certificates", name, text.Size(limit))
	}
	return data, errors.Join(err, f.Close())
}
