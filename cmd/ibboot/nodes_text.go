package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/smc"
)

// briefList is how many ports that are not stuck are listed without -all. Before
// there is a subnet manager, they are the whole fabric.
const briefList = 10

// formatCensus lays a census out for people, with a line for each port, to suit grep.
func formatCensus(c *census, all bool) string {
	var b strings.Builder
	if all {
		formatAll(&b, c.ports)
	}
	groups := map[string][]adapterPort{}
	for _, p := range c.listed(false) {
		groups[p.Code] = append(groups[p.Code], p)
	}
	codes := slices.Sorted(maps.Keys(groups))
	slices.SortStableFunc(codes, func(a, b string) int { return len(groups[b]) - len(groups[a]) })
	for _, code := range codes {
		formatFault(&b, code, groups[code], len(c.ports)-1)
	}

	var inactive, unseen []string
	for _, p := range c.inactive() {
		inactive = append(inactive, p.line())
	}
	next := "wait for the subnet manager's next sweep; if they stay so, look for these GUIDs in its log"
	if !slices.ContainsFunc(c.ports, func(p adapterPort) bool { return p.State == smc.Active }) {
		next = "no port is Active: start a subnet manager (opensm)"
	}
	formatGroup(&b, "not active: "+count(len(inactive), "port")+" with a link", next, inactive, all)
	for _, spot := range c.unseen {
		unseen = append(unseen, fmt.Sprintf("%s  %s", spot.cabling(), spot.why))
	}
	formatGroup(&b, "not seen: whatever is behind "+count(len(unseen), "port"),
		"run this again; a node that stays silent is hung, is starting, or is under an M_Key", unseen, all)
	return b.String() + c.summary() + "\n"
}

func formatAll(b *strings.Builder, ports []adapterPort) {
	placeWidth, idWidth := 0, 0
	for _, p := range ports {
		placeWidth, idWidth = max(placeWidth, len(p.cabling())), len(p.ClientID)
	}
	row := func(guid, mac, id, state, place, description string) {
		fmt.Fprintf(b, "%-18s  %-17s  %-*s  %-12s  %-*s  %s\n", guid, mac, idWidth, id, state, placeWidth, place, description)
	}
	row("GUID", "MAC", "CLIENT ID", "STATE", "CABLED TO", "DESCRIPTION")
	for _, p := range ports {
		row(p.GUID.String(), p.MAC, p.ClientID, string(p.State), p.cabling(), quote(p.Description))
	}
	b.WriteString("\n")
}

// formatFault lists the ports that have one fault, out of so many others than this host's.
func formatFault(b *strings.Builder, code string, ports []adapterPort, others int) {
	var lines []string
	if len(ports) > 1 && len(ports) == others {
		lines = append(lines, "WHOLE FABRIC: every other adapter that answers has this fault")
	} else {
		onSwitch := map[smc.GUID]int{}
		for _, p := range ports {
			onSwitch[p.SwitchGUID]++
		}
		for _, p := range ports {
			if n := onSwitch[p.SwitchGUID]; p.WholeSwitch && n > 0 {
				lines = append(lines, fmt.Sprintf("WHOLE SWITCH: all %d adapters that answer on %s %v have this fault; look for what they share",
					n, quote(p.SwitchName), p.SwitchGUID))
				delete(onSwitch, p.SwitchGUID)
			}
		}
	}
	for _, p := range ports {
		lines = append(lines, p.line())
	}
	formatGroup(b, code+": "+count(len(ports), "adapter"), report.NextStep(code), lines, true)
}

func formatGroup(b *strings.Builder, title, next string, lines []string, all bool) {
	if len(lines) == 0 {
		return
	}
	if !all && len(lines) > briefList {
		lines = append(lines[:briefList:briefList], fmt.Sprintf("and %d more, which -all lists", len(lines)-briefList))
	}
	fmt.Fprintf(b, "%s\n    next: %s\n    %s\n\n", title, next, strings.Join(lines, "\n    "))
}

// summary says what was found, and how much could not be seen.
func (c *census) summary() string {
	unseen := "everything answered"
	if n := len(c.unseen); n > 0 {
		blind := c.blind()
		seen := len(c.where(func(p adapterPort) bool { return !blind[p.place] }))
		unseen = fmt.Sprintf("could not see behind %d of %d ports (%.1f%%)", n, n+seen, 100*float64(n)/float64(n+seen))
	}
	return fmt.Sprintf("from %v: %d stuck and %d not active, of %s on %s; %s with no link; %s", c.from, len(c.listed(false)), len(c.inactive()),
		count(len(c.ports), "adapter port"), count(len(c.switches), "switch"), count(c.unused, "switch port"), unseen)
}

// formatChanges returns a line for each listed port that has changed, and then
// the new summary. It returns "" if nothing has changed.
func formatChanges(last, found *census, all bool, now time.Time) string {
	var b strings.Builder
	line := func(what, about string) { fmt.Fprintf(&b, "%s  %-14s  %s\n", now.Format(time.TimeOnly), what, about) }
	before := map[smc.GUID]adapterPort{}
	for _, p := range last.ports {
		before[p.GUID] = p
	}
	blind := found.blind()
	for _, p := range found.ports {
		old, known := before[p.GUID]
		switch {
		case blind[p.place] && !p.stuck(): // it gave no description, and counts as missing
			continue
		case p.stuck() && p.Code != old.code():
			line(p.Code, p.line())
		case !p.stuck() && old.stuck():
			line("cleared", p.line())
		case all && !known:
			line("new", p.line())
		case all && (p.State != old.State || p.place != old.place || p.Description != old.Description):
			line("changed", p.line())
		}
		delete(before, p.GUID)
	}
	for _, p := range last.listed(all) {
		_, switchWasSeen := last.switches[p.SwitchGUID]
		_, switchIsSeen := found.switches[p.SwitchGUID]
		if _, missing := before[p.GUID]; missing && (blind[p.place] || switchWasSeen && !switchIsSeen) {
			line("silent", p.identity())
		} else if missing {
			line("gone", p.identity()) // as a node is for a while when it starts its kernel
		}
	}
	if b.Len() > 0 || found.summary() != last.summary() {
		fmt.Fprintf(&b, "%s  %s\n", now.Format(time.TimeOnly), found.summary())
	}
	return b.String()
}

func (p place) cabling() string {
	return fmt.Sprintf("%s %v port %d", quote(p.SwitchName), p.SwitchGUID, p.SwitchPort)
}

func (p adapterPort) identity() string {
	return fmt.Sprintf("%s  GUID %v  MAC %s", p.cabling(), p.GUID, p.MAC)
}

func (p adapterPort) line() string {
	line := fmt.Sprintf("%s  %s", p.identity(), p.State)
	switch {
	case !p.stuck():
		return line + "  " + quote(p.Description)
	case p.Since == nil:
		return line
	}
	return line + "  for " + max(time.Since(*p.Since), 0).Round(time.Second).String()
}

// quote marks where text from the fabric ends. Package smc has escaped its
// control characters.
func quote(s string) string { return `"` + strings.ReplaceAll(s, `"`, `\x22`) + `"` }

// count returns text such as "1 port" or "2 switches".
func count(n int, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "ch"):
		noun += "es"
	default:
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
