package env

import (
	"fmt"
	"net/netip"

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
