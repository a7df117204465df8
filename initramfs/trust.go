package initramfs

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"aead.dev/minisign"

	"github.com/ibboot/ibboot/internal/site"
	"github.com/ibboot/ibboot/internal/text"
)

func (b *builder) readTrust(config *site.Config) error {
	for _, file := range b.CA {
		data, err := readSmall(file)
		if err != nil {
			return err
		}
		certificates, err := parseCA(data)
		if err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		config.CA += certificates
	}
	for _, file := range b.Keys {
		data, err := readSmall(file)
		if err != nil {
			return err
		}
		var key minisign.PublicKey
		if err := key.UnmarshalText([]byte(strings.TrimSpace(text.Clean(data)))); err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		if !slices.Contains(config.Keys, key.String()) {
			config.Keys = append(config.Keys, key.String())
		}
	}
	return nil
}

func parseCA(data []byte) (string, error) {
	var out []byte
	for block, rest := pem.Decode([]byte(text.Clean(data))); block != nil; block, rest = pem.Decode(rest) {
		if _, err := x509.ParseCertificate(block.Bytes); err != nil {
			return "", err
		}
		out = append(out, pem.EncodeToMemory(block)...)
	}
	if out == nil {
		return "", errors.New("no certificate")
	}
	return string(out), nil
}

// readSmall reads a file of keys or certificates.
func readSmall(name string) (data []byte, err error) {
	const limit = 1 << 20
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	data, err = io.ReadAll(io.LimitReader(f, limit+1))
	if len(data) > limit {
		err = fmt.Errorf("%s is over %s, too large for keys or certificates", name, text.Size(limit))
	}
	return data, errors.Join(err, f.Close())
}
