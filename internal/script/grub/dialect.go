package grub

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/text"
)

// A trait is a way in which some builds of GRUB differ from others.
type trait uint

const (
	// nodeNames makes normal try grub.cfg-UUID, -MAC and -ADDRESS before grub.cfg.
	nodeNames trait = 1 << iota
	// searchSwitch lets feature_net_search_cfg=n turn those names off.
	searchSwitch
	// fwPath puts the loader's folder in $fw_path and not in $cmdpath, and makes
	// normal look there before it looks in $prefix.
	fwPath
	// hexEscapes keeps the backslash of \x20 all the way to the kernel.
	hexEscapes
	// namesFirst tries $default and $fallback as an id, then as a title, and only
	// then as a number.
	namesFirst
	// optionalUsers lets --users go without a value.
	optionalUsers
	// counters are the commands increment and decrement.
	counters
	// sharedVariables gives configfile and submenu every variable, exported or not,
	// and leaves $default set in them.
	sharedVariables
	// fallbackOnError goes on to $fallback only if the entry's last command failed.
	fallbackOnError
	// bootOnSuccess starts an entry's kernel only if its last command succeeded.
	bootOnSuccess
	// bls is Red Hat's blscfg.
	bls
	// earlyBLS makes that sort by the version line, take a + for a separator, and know
	// nothing of early_initrd, save_default and devicetree.
	earlyBLS
	// blsEscapes lets a backslash protect a $ in an entry's options.
	blsEscapes
)

// A Dialect is a family of GRUB builds that run a config alike. The zero Dialect
// stands for a GRUB that is not known.
type Dialect struct {
	// names are those that the option takes. The first is the one that is shown.
	names  string
	traits trait
}

// This is the table of differences, which docs/grub.md repeats. RHEL's rows stand
// for its rebuilds too.
var (
	upstream204 = Dialect{"upstream2.04", 0}
	upstream    = Dialect{"upstream debian12", nodeNames | searchSwitch}
	debian13    = Dialect{"debian13", nodeNames | searchSwitch | fwPath}
	rhel7       = Dialect{"rhel7", nodeNames | fwPath | hexEscapes}
	rhel8       = Dialect{"rhel8", rhel7.traits | namesFirst | optionalUsers | counters | bls | earlyBLS}
	rhel94      = Dialect{"rhel9.4", rhel8.traits&^earlyBLS | searchSwitch | sharedVariables | fallbackOnError}
	rhel9       = Dialect{"rhel9 rhel10 fedora", rhel94.traits | bootOnSuccess | blsEscapes}

	dialects = []Dialect{upstream, upstream204, debian13, rhel7, rhel8, rhel94, rhel9}
)

func (d Dialect) known() bool { return d != Dialect{} }

func (d Dialect) has(t trait) bool {
	if !d.known() {
		d = upstream
	}
	return d.traits&t != 0
}

// String returns the name that ParseDialect takes.
func (d Dialect) String() string {
	if !d.known() {
		return "auto"
	}
	return strings.Fields(d.names)[0]
}

// ParseDialect returns the Dialect of a name. That of "auto" and of "" is zero.
func ParseDialect(name string) (Dialect, error) {
	all := []string{"auto"}
	for _, d := range dialects {
		if all = append(all, strings.Fields(d.names)...); slices.Contains(all[1:], strings.ToLower(name)) {
			return d, nil
		}
	}
	if name == "" || strings.EqualFold(name, "auto") {
		return Dialect{}, nil
	}
	return Dialect{}, fmt.Errorf("%s is no dialect of GRUB; write one of %s", text.Brief(name), strings.Join(all, ", "))
}

// redHatSBAT matches Red Hat's line in SBAT, which rebuilds keep, or the version of a
// package of theirs, as in "2.06-80.el9".
var redHatSBAT = regexp.MustCompile(`(?m)^grub\.rh|\.(el|fc)\d`)

// DialectOf tells a build's Dialect by its SBAT. A build for BIOS has none, so the
// names in its code decide. Its kernel is enough, since normal may be a module on the server.
func DialectOf(b sniff.GRUBBuild) Dialect {
	says := func(s string) bool { return strings.Contains(b.SBAT, s) }
	var (
		since204 = b.Mentions("grub_file_verifiers")
		// All of Red Hat's builds have fw_path, and from RHEL 8 on this function too.
		sinceRHEL8 = b.Mentions("grub_qdprintf")
		redHat     = redHatSBAT.MatchString(b.SBAT) || sinceRHEL8 || b.SBAT == "" && b.Mentions("fw_path") && !since204
		is202      = says(",grub,2.02") || says(",grub,2.03") || b.SBAT == "" && !since204
	)
	switch {
	case says(".el7"):
		return rhel7
	case says(".el8"), redHat && is202 && sinceRHEL8:
		return rhel8
	case redHat && is202:
		return rhel7
	case redHat && since204 && !b.Mentions("grub_is_cli_disabled"): // which came in March 2025
		return rhel94
	case redHat:
		return rhel9
	case b.Mentions("fw_path"):
		return debian13
	case b.Mentions("net_default_ip") && !b.Mentions("net_%s_clientuuid"):
		return upstream204
	case b.SBAT != "" || b.Mentions("cmdpath"):
		return upstream
	}
	return Dialect{}
}
