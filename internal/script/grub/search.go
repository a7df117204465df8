package grub

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/script/env"
)

// ConfigName is the name of the config for all nodes.
const ConfigName = "grub.cfg"

// normal runs the config that it is given, or else the first that it finds. It ends
// at GRUB's prompt, and so never returns.
func (m *machine) normal(c call) error {
	paths := c.args[:min(len(c.args), 1)]
	if len(paths) == 0 {
		paths = m.searchPaths()
	}
	err := errors.New("there is no $prefix to look in")
	for _, path := range paths {
		var s script
		if s, err = m.fetchCommands(path); err == nil {
			m.runToEnd(s, path)
			return nil
		}
		// A server that is failing must not send the node on to the config for all
		// nodes, which may well install it afresh.
		if !m.Absent(err) {
			break
		}
	}
	if !m.Absent(err) || !m.endForWantOfConfig() {
		m.end(err)
	}
	return nil
}

// searchPaths lists where normal looks, in order.
func (m *machine) searchPaths() (paths []word) {
	folders := []string{"prefix"}
	if m.dialect.has(fwPath) {
		folders = []string{"fw_path", "prefix"}
	}
	byNode := m.dialect.has(nodeNames) && (!m.dialect.has(searchSwitch) || !strings.HasPrefix(m.get("feature_net_search_cfg").Text, "n"))
	for _, name := range folders {
		folder := m.get(name)
		names := []string{ConfigName}
		// GRUB tries no other name by HTTP, where a server may enrol each as a node.
		if byNode && (strings.HasPrefix(folder.Text, "(tftp") || strings.HasPrefix(folder.Text, "("+hostDevice)) {
			names = slices.Concat(NodeNames(m.Node), NetworkNames(m.Node), names)
		}
		for _, name := range names {
			if path := concat(folder, env.Mark("/"+name, env.Given)); folder.Text != "" && !slices.Contains(paths, path) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// endForWantOfConfig ends the run if a binary has asked servers for grub.cfg, and
// they have had no config for it.
func (m *machine) endForWantOfConfig() bool {
	wanted := !m.served && len(m.unanswered) == 0 && slices.ContainsFunc(m.missing, isShared)
	if wanted && m.result == nil {
		m.result = &NoConfigError{m.missing}
	}
	return wanted
}

func isShared(u *url.URL) bool { return strings.HasSuffix(u.Path, "/"+ConfigName) }

// NodeNames returns the names of the configs that are for this node alone, in GRUB's order.
func NodeNames(node env.Node) (names []string) {
	add := func(suffix string) { names = append(names, ConfigName+"-"+suffix) }
	link := node.Links[node.Boot]
	if uuid := clientUUID(link); uuid != "" {
		add(uuid)
	}
	if len(link.MAC) > 0 {
		add("01-" + strings.ReplaceAll(link.MAC.String(), ":", "-"))
	}
	switch addr := addressOf(node); {
	case addr.Is4():
		add(env.HexNames(addr)[0])
	case addr.Is6():
		groups := strings.Split(addr.StringExpanded(), ":")
		for i, group := range groups {
			groups[i] = strings.TrimLeft(group[:3], "0") + group[3:]
		}
		add(strings.Join(groups, "-"))
	}
	return names
}

// NetworkNames returns the names that follow NodeNames, for ever larger networks.
func NetworkNames(node env.Node) (names []string) {
	for i, digits := range env.HexNames(addressOf(node)) {
		if i > 0 {
			names = append(names, ConfigName+"-"+digits)
		}
	}
	return names
}

func addressOf(node env.Node) netip.Addr { return node.Links[node.Boot].Address.Prefix.Addr() }

// clientUUID returns the UUID in the server's answer, with its bytes as they come.
func clientUUID(link env.Link) string {
	u := link.DHCP.Options[optUUID]
	if len(u) != 17 {
		return ""
	}
	return fmt.Sprintf("%x-%x-%x-%x-%x", u[1:5], u[5:7], u[7:9], u[9:11], u[11:])
}
