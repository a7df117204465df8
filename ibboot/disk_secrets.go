package ibboot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/ibboot/ibboot/internal/linux/disk"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/initrd"
)

// A TPM gives up a disk's key only if it has measured the expected boot loader, and
// kexec measures none. This file looks for any sign that a key will be asked for.

var (
	luksArgument = regexp.MustCompile(`(^|\s)((rd[._])?(?i:luks)[._](?i:uuid|name|data|options)|cryptdevice|cryptopts)=`)
	crypttab     = regexp.MustCompile(`^[./]*(etc|cryptroot)/crypttab$`)
	crypttabLine = regexp.MustCompile(`(?m)^\s*[^#\s]`)
)

// signOfEncryption returns "" if it is sure that there is none. LUKS inside LVM or a
// RAID may show only in the initrd.
func (d *localDisks) signOfEncryption(ctx context.Context, entry payload.Entry) string {
	if luksArgument.MatchString(entry.Cmdline) {
		return "the command line names an encrypted volume"
	}
	mayHide := false
	for _, one := range d.found {
		for _, v := range one.Volumes {
			if v.Type == disk.LUKS {
				return v.Name + " is encrypted"
			}
			mayHide = mayHide || v.Type == disk.LVM || v.Type == disk.RAID
		}
	}
	if !mayHide && d.doubt == nil {
		return ""
	}
	for _, part := range entry.Initrds {
		switch err := initrd.Walk(ctx, part.File.Reader(), findCrypttab); {
		case errors.Is(err, errCrypttab):
			return "the initrd's crypttab names an encrypted volume"
		case err != nil:
			return fmt.Sprintf("the initrd cannot be searched for a crypttab (%v)", err)
		}
	}
	return ""
}

var errCrypttab = errors.New("found")

func findCrypttab(m initrd.Member) error {
	if !crypttab.MatchString(m.Name) {
		return nil
	}
	content, err := io.ReadAll(io.LimitReader(m.Content, 1<<20))
	if err == nil && crypttabLine.Match(content) {
		return errCrypttab
	}
	return err
}
