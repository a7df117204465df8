package env

import (
	"fmt"
	"net/netip"
	"net/url"
	"strings"

	"github.com/ibboot/ibboot/internal/report"
)

// SearchError explains the error that has ended a search for something.
func SearchError(what string, err error) error {
	if Aborted(err) || !Denied(err) {
		return err
	}
	return fmt.Errorf("%w: %w", report.NewFault(report.FetchFailed, "the search for "+what+" was refused",
		"make the file readable on the server",
		"or set ibboot.skip-denied, if the server also denies access to files that it does not have"), err)
}

// HexNames returns an IPv4 address in hex, and then less one digit at a time.
func HexNames(addr netip.Addr) (names []string) {
	if addr.Is4() {
		for digits := fmt.Sprintf("%X", addr.AsSlice()); digits != ""; digits = digits[:len(digits)-1] {
			names = append(names, digits)
		}
	}
	return names
}

// FolderOf cuts a file's name off its URL. Windows servers write \ for /.
func FolderOf(u *url.URL) *url.URL {
	return &url.URL{Scheme: u.Scheme, User: u.User, Host: u.Host, Path: u.Path[:strings.LastIndexAny(u.Path, `/\`)+1]}
}
