package grub

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/script/env"
)

// comparePackages orders names such as NAME-VERSION-RELEASE, part by part. Spare dashes
// belong to the first part, and missing parts are empty. With plus, a + counts, and is not a mere separator.
func comparePackages(a, b string, parts int, plus bool) int {
	split := func(name string) []string {
		fields := strings.Split(name, "-")
		first := max(len(fields)-parts, 0) + 1
		return slices.Concat([]string{strings.Join(fields[:first], "-")}, fields[first:], make([]string, parts))
	}
	left, right := split(a), split(b)
	for i := range parts {
		if order := compareVersions(left[i], right[i], plus); order != 0 {
			return order
		}
	}
	return 0
}

// The kinds of piece in a version, from the oldest to the newest.
const (
	tildePiece = iota
	endPiece
	plusPiece
	lettersPiece
	numberPiece
)

// compareVersions is much like RPM's comparison.
func compareVersions(a, b string, plus bool) int {
	for {
		kindA, pieceA, restA := cutPiece(a, plus)
		kindB, pieceB, restB := cutPiece(b, plus)
		order := cmp.Compare(kindA, kindB)
		if order == 0 && kindA == numberPiece {
			order = cmp.Compare(len(pieceA), len(pieceB))
		}
		if order = cmp.Or(order, strings.Compare(pieceA, pieceB)); order != 0 || kindA == endPiece {
			return order
		}
		a, b = restA, restB
	}
}

// cutPiece returns a version's next piece. A number comes without its leading zeros.
func cutPiece(version string, plus bool) (kind int, piece, rest string) {
	span := func(in func(byte) bool) (n int) {
		for n < len(version) && in(version[n]) {
			n++
		}
		return n
	}
	for ; version != ""; version = version[1:] {
		if n := span(isDigit); n > 0 {
			return numberPiece, strings.TrimLeft(version[:n], "0"), version[n:]
		} else if n = span(env.IsLetter); n > 0 {
			return lettersPiece, version[:n], version[n:]
		} else if version[0] == '~' {
			return tildePiece, "", version[1:]
		} else if version[0] == '+' && plus {
			return plusPiece, "", version[1:]
		}
	}
	return endPiece, "", ""
}
