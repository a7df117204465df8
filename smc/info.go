package smc

import (
	"net/netip"
	"slices"
)

// A Source says where facts came from.
type Source string

// The sources.
const (
	SMP   Source = "smp"   // the port's own answers to subnet management packets
	Sysfs Source = "sysfs" // the kernel's view
)

// Info is what a port says about itself at one moment. It never holds the M_Key.
type Info struct {
	Port

	Source Source `json:"source"`
	NoSMP  string `json:"no_smp_reason,omitempty"` // why Source is Sysfs

	State    State         `json:"state"`
	Physical PhysicalState `json:"physical_state"`
	Changed  bool          `json:"-"` // either state differs from the previous Update's

	NodeGUID   GUID       `json:"node_guid"`
	SystemGUID GUID       `json:"system_guid"`
	GID        netip.Addr `json:"gid,omitzero"` // the subnet prefix, then the port GUID

	// LIDs are 0 until a subnet manager assigns them, and on Ethernet. Some
	// ports say 0xffff instead, and a virtual function may even when active.
	// Omni-Path's can have more than 16 bits.
	LID   int `json:"lid"`
	LMC   int `json:"lmc"`
	SMLID int `json:"sm_lid"`
	SMSL  int `json:"sm_sl"`

	PKeys       []PKey `json:"pkeys"`                 // the table in order, without its empty slots
	DefaultPKey PKey   `json:"default_pkey,omitzero"` // at index 0; zero while that slot is empty

	// Rate is what the link trained at, and unknown while the port is Down.
	// Only SMPs tell the rest of these.
	Rate          Rate `json:"rate,omitzero"`
	EnabledRate   Rate `json:"enabled_rate,omitzero"`   // the best that is allowed
	SupportedRate Rate `json:"supported_rate,omitzero"` // the best that the port can do
	MTU           int  `json:"mtu,omitzero"`
	SupportedMTU  int  `json:"supported_mtu,omitzero"`
}

// Partition returns the table's entry for the partition of key, whose own
// membership bit is ignored. A full member's entry is preferred, as the kernel
// prefers it. The zero key stands for the one at index 0.
func (i Info) Partition(key PKey) (entry PKey, ok bool) {
	if key == 0 {
		key = i.DefaultPKey
	}
	if index := findKey(i.PKeys, key); index >= 0 {
		return i.PKeys[index], true
	}
	return 0, false
}

// findKey returns the index of the best entry for a partition, or -1.
func findKey(table []PKey, key PKey) int {
	if index := slices.Index(table, key|fullMember); index >= 0 && !key.empty() {
		return index
	}
	return slices.IndexFunc(table, key.Matches)
}

// Degraded reports whether the link is known to have trained narrower or slower
// than the port supports. Half of a split port, such as HDR100, is not degraded
// if its lanes run at the port's best speed.
func (i Info) Degraded() bool {
	if i.Rate.split() && i.Rate.Speed == i.SupportedRate.Speed {
		return false
	}
	return i.Rate.Gbps > 0 && i.Rate.Gbps < i.SupportedRate.Gbps
}

// LostLanes reports whether the link is known to have trained on fewer lanes
// than any cable is made with, which points to a bad cable or connector.
func (i Info) LostLanes() bool {
	return i.Rate.Width > 0 && i.Rate.Width < min(4, i.SupportedRate.Width) && !i.Rate.split()
}

// A reading is an Info with the key table as it is indexed, which the SA needs.
type reading struct {
	Info
	table []PKey
}

func newReading(info Info, table []PKey) reading {
	info.PKeys = slices.DeleteFunc(append([]PKey{}, table...), PKey.empty)
	if len(table) > 0 && !table[0].empty() {
		info.DefaultPKey = table[0]
	}
	if info.State == Down {
		info.Rate, info.MTU = Rate{}, 0 // drivers leave stale or made-up values here
	}
	return reading{info, table}
}
