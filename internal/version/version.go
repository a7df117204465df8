// Package version names the release that a program was built from.
package version

// Release is the version of the source. The package build reads it from here.
const Release = "0.1.0"

// commit is set by the Makefile in a git checkout.
var commit string

// String returns the release, with the commit if that is known.
func String() string {
	if commit == "" {
		return Release
	}
	return Release + " (" + commit + ")"
}
