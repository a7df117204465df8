package trust

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/image"
	"github.com/ibboot/ibboot/internal/text"
)

// Read returns the settings of an image that is built with these files of
// certificates and of minisign public keys.
func Read(caFiles, keyFiles []string) (image.Config, error) {
	certificates, caErr := parseEach(caFiles, ParseCA)
	keys, err := parseEach(keyFiles, ParseKey)
	return image.Config{CA: strings.Join(certificates, ""), Keys: keys}, errors.Join(caErr, err)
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
