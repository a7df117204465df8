package initramfs

import (
	"errors"
	"fmt"
	"strings"

	"github.com/ibboot/ibboot/internal/site"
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
	config := site.Config{Defaults: b.Defaults, HTTPSScripts: b.HTTPSScripts}
	if err := b.readTrust(&config); err != nil {
		return err
	}
	content, err := config.Encode()
	if err != nil {
		return err
	}
	return b.file(site.Path, content, 0o644)
}
