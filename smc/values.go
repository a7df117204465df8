package smc

import (
	"fmt"
	"strconv"
	"strings"
)

// A GUID is the 64-bit identity of a node or a port. Zero means none: a virtual
// function has no GUID until its host assigns one.
type GUID uint64

// ParseGUID reads sixteen hex digits in either case, with or without 0x, and
// with or without colons, hyphens or dots between them. After 0x, leading zeros
// may be left out, as OpenSM's logs do.
func ParseGUID(s string) (GUID, error) {
	digits, prefixed := hexDigits(s)
	if !prefixed || strings.ContainsAny(digits, ":-.") {
		digits = strings.NewReplacer(":", "", "-", "", ".", "").Replace(digits)
		prefixed = false
	}
	n, err := strconv.ParseUint(digits, 16, 64)
	if err != nil || len(digits) > 16 || len(digits) < 16 && !prefixed {
		return 0, fmt.Errorf("%.64q is not a GUID: want 16 hex digits, as in 0x0002c90300aa0011", s)
	}
	return GUID(n), nil
}

func hexDigits(s string) (digits string, prefixed bool) {
	return strings.CutPrefix(strings.ToLower(strings.TrimSpace(s)), "0x")
}

// String spells the GUID as ibstat does: 0x0002c90300aa0011.
func (g GUID) String() string { return fmt.Sprintf("0x%016x", uint64(g)) }

// MarshalText is String.
func (g GUID) MarshalText() ([]byte, error) { return []byte(g.String()), nil }

// UnmarshalText is ParseGUID.
func (g *GUID) UnmarshalText(text []byte) (err error) {
	*g, err = ParseGUID(string(text))
	return err
}

// A PKey is a partition key: fifteen bits that name a partition, under one that
// is set for its full members. Zero means none.
type PKey uint16

const fullMember PKey = 0x8000

// ParsePKey reads a key, which is always in hex, with or without 0x.
func ParsePKey(s string) (PKey, error) {
	digits, _ := hexDigits(s)
	n, err := strconv.ParseUint(digits, 16, 16)
	if err != nil || PKey(n).empty() {
		return 0, fmt.Errorf("%.64q is not a partition key: want 0x0001 to 0x7fff, or 0x8001 to 0xffff", s)
	}
	return PKey(n), nil
}

// Full reports whether the key is a full member's. Two limited members cannot
// talk to each other.
func (k PKey) Full() bool { return k&fullMember != 0 }

// Matches reports whether two keys name the same partition.
func (k PKey) Matches(other PKey) bool { return !k.empty() && k|fullMember == other|fullMember }

func (k PKey) empty() bool { return k&^fullMember == 0 }

// String spells the key as 0x8010.
func (k PKey) String() string { return fmt.Sprintf("0x%04x", uint16(k)) }

// MarshalText is String.
func (k PKey) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText is ParsePKey.
func (k *PKey) UnmarshalText(text []byte) (err error) {
	*k, err = ParsePKey(string(text))
	return err
}

// A State is a port's logical state, spelt as ibstat spells it.
type State string

// A port passes through these states in order.
const (
	Down   State = "Down"         // no link
	Init   State = "Initializing" // a link, which no subnet manager has configured
	Armed  State = "Armed"        // half configured
	Active State = "Active"
)

func stateOf(code uint8) State {
	switch code {
	case 2:
		return Init
	case 3:
		return Armed
	case 4, 5: // 5 is an active port riding out a link error
		return Active
	}
	return Down
}

// A PhysicalState is the state of a port's link, spelt as ibstat spells it.
type PhysicalState string

// The common physical states. There are others.
const (
	Polling  PhysicalState = "Polling"  // nothing answers at the other end
	Disabled PhysicalState = "Disabled" // switched off by an administrator or the driver
	LinkUp   PhysicalState = "LinkUp"
)

func physicalStateOf(code uint8) PhysicalState {
	names := [...]PhysicalState{
		1: "Sleep", 2: Polling, 3: Disabled, 4: "PortConfigurationTraining", 5: LinkUp, 6: "LinkErrorRecovery", 7: "PhyTest",
		9: "Offline", 11: "Test", // Omni-Path's
	}
	if int(code) < len(names) && names[code] != "" {
		return names[code]
	}
	return "Unknown"
}

// A Rate is a link's width and speed. The zero Rate means unknown.
type Rate struct {
	Width int     `json:"width"` // in lanes
	Speed string  `json:"speed"` // of a lane: SDR, DDR, QDR, FDR10, FDR, EDR, HDR, NDR or XDR
	Gbps  float64 `json:"gbps"`  // nominal, over all lanes
}

func rateOf(width int, speed string, gbps float64) Rate { return Rate{width, speed, gbps} }

// split reports whether this is the rate of a split port: HDR100, NDR200 and so
// on. Lanes of 50 Gb/s were the first to be sold in pairs.
func (r Rate) split() bool { return r.Width == 2 && r.Gbps >= 100 }

// String returns text such as "40 Gb/s (4X QDR)", or "unknown".
func (r Rate) String() string {
	if r == (Rate{}) {
		return "unknown"
	}
	return fmt.Sprintf("%g Gb/s (%dX %s)", r.Gbps, r.Width, r.Speed)
}
