package kexec

import (
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/sysfs"
	"github.com/ibboot/ibboot/internal/text"
)

// In /proc/keys, a line has a key's id, six other fields, its type cut to nine
// letters, and its description. That of a certificate is "NAME: ID: X509...".
var (
	kexecKeyring = regexp.MustCompile(`(?m)^([0-9a-f]{8})(?: +\S+){6} +keyring +\.(?:builtin_trusted_keys|secondary_trusted_keys|machine|platform):`)
	certificate  = regexp.MustCompile(`(?m)^([0-9a-f]{8})(?: +\S+){6} +asymmetri +(.*): [0-9a-f]+: X509`)
)

// trustedKeys names the certificates that the running kernel checks a new one
// against. They only add to a message, so what cannot be read is left out.
func trustedKeys() []string { return keysIn(sysfs.Dir("/proc").Text("keys"), keyringMembers) }

func keysIn(list string, members func(keyring int) []string) (names []string) {
	var trusted []string
	for _, keyring := range kexecKeyring.FindAllStringSubmatch(list, -1) {
		if id, err := strconv.ParseInt(keyring[1], 16, 32); err == nil {
			trusted = append(trusted, members(int(id))...)
		}
	}
	for _, key := range certificate.FindAllStringSubmatch(list, -1) {
		if slices.Contains(trusted, key[1]) {
			names = append(names, `"`+text.Escape(key[2])+`"`)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// keyringMembers spells ids as /proc/keys does.
func keyringMembers(keyring int) (ids []string) {
	buffer := make([]byte, 4096)
	size, err := unix.KeyctlBuffer(unix.KEYCTL_READ, keyring, buffer, 0)
	if err != nil || size > len(buffer) {
		return nil
	}
	for id := range slices.Chunk(buffer[:size], 4) {
		ids = append(ids, fmt.Sprintf("%08x", binary.NativeEndian.Uint32(id)))
	}
	return ids
}
