// Package restage has what a running node needs to move to its next boot without
// the firmware: the record of its own boot, the files that are staged, the site's
// hooks, and systemd. docs/restage.md is the manual.
package restage

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/ibboot/ibboot/internal/handoff"
	"github.com/ibboot/ibboot/internal/image"
	"github.com/ibboot/ibboot/internal/linux/cmdline"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/report"
)

const (
	// RunDir holds the record, the lock and the list of staged files.
	RunDir = "/run/ibboot"

	recordVersion = 1
	recordName    = "boot.json"
	recordPath    = "/ibboot/" + recordName // in the initrd
)

// A Record tells the booted system how it was booted. A later release must be able
// to read it, since the loader is often older than the image.
type Record struct {
	Version int `json:"version"`
	// Config has the options that were in force, and what the loader trusted.
	image.Config
	// Build is the loader's, which a config may ask about.
	Build string `json:"build,omitempty"`
	Link  Link   `json:"link,omitzero"`
}

// A Link is an IPoIB interface as the loader had it. The system may since have
// renamed or tuned it, which the next one must not inherit.
type Link struct {
	GUID      uint64 `json:"guid"`
	Child     uint16 `json:"child,omitempty"`
	Parent    string `json:"name"`
	Connected bool   `json:"connected,omitempty"`
	MTU       int    `json:"mtu,omitempty"`
}

// Only /run outlasts the initramfs, and every kind of those has udev and a loopback
// interface. The rule makes no folder, which could replace a link.
const (
	rulePath = "/lib/udev/rules.d/60-ibboot-record.rules"
	rule     = `# From ibboot: keep the record of this boot, for ibboot stage and ibboot reboot.
SUBSYSTEM=="net", ACTION=="add", KERNEL=="lo", TEST=="` + recordPath + `", TEST!="` + RunDir + "/" + recordName + `", ` +
		`RUN+="/bin/sh -c 'PATH=/usr/bin:/bin; umask 77; mkdir -p ` + RunDir + `; cat ` + recordPath + ` >` + RunDir + "/" + recordName + `'"
`
)

// Initrds returns the parts that take r to the booted system. The caller closes
// each part's File, even after an error.
func (r Record) Initrds(ctx context.Context) ([]payload.Initrd, error) {
	r.Version = recordVersion
	content, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	return handoff.Result{Files: []handoff.File{
		{Path: recordPath, Mode: 0o600, Mkdir: -1, Text: string(content)}, // a URL may hold a password
		{Path: rulePath, Text: rule},
	}}.Initrds(ctx, "")
}

// ReadRecord returns the record under root. It is zero if ibboot left none.
func ReadRecord(root fs.FS) (Record, error) {
	for _, path := range []string{RunDir + "/" + recordName, recordPath} {
		content, err := fs.ReadFile(root, path[1:])
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return Record{}, fmt.Errorf("reading how this node was booted: %w", err)
		}
		var r Record
		if err = json.Unmarshal(content, &r); err != nil {
			return Record{}, report.NewFault(report.BadOption, fmt.Sprintf("%s is damaged: %v", path, err), "remove it, and give the boot's options as flags")
		} else if r.Version != recordVersion {
			return Record{}, report.NewFault(report.BadOption,
				fmt.Sprintf("%s has format version %d; this ibboot reads version %d", path, r.Version, recordVersion), "install the loader's release of ibboot on the node")
		}
		return r, nil
	}
	return Record{}, nil
}

// keysArg tells a system that its loader had keys. The command line always arrives,
// and the record does not.
const keysArg = "ibboot-boot.keys"

// MarkKeys adds to a command line which keys the boot has trusted, if any.
func MarkKeys(line string, trusted image.Config) string {
	if !trusted.Locked() {
		return line
	}
	return cmdline.Append(line, keysArg+"="+fingerprint(trusted))
}

// CheckKeys refuses other trust than that which the running kernel's command line names.
func CheckKeys(line string, trusted image.Config) error {
	for _, arg := range slices.Backward(cmdline.Kernel(line)) {
		switch name, marked := arg.Cut(); {
		case name != keysArg:
		case trusted.Locked() && marked == fingerprint(trusted):
			return nil
		default:
			return report.NewFault(report.BadSignature, "this node was booted by an image with keys, and those are not the ones at hand",
				"give the same -key, -ca and -https-scripts as the image was built with, or none if the boot left its record; to change keys, reboot through the firmware")
		}
	}
	return nil
}

func fingerprint(c image.Config) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %t", slices.Sorted(slices.Values(c.Keys)), c.CA, c.HTTPSScripts))
	return fmt.Sprintf("%x", sum[:16])
}
