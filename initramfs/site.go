package initramfs

import (
	"errors"
	"fmt"
	"strings"

	"github.com/ibboot/ibboot/internal/fetch/trust"
	"github.com/ibboot/ibboot/internal/image"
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
	config, err := trust.Read(b.CA, b.Keys)
	if err != nil {
		return err
	}
	config.Defaults, config.HTTPSScripts = b.Defaults, b.HTTPSScripts
	content, err := config.Encode()
	if err != nil {
		return err
	}
	return b.file(image.Path, content, 0o644)
}
