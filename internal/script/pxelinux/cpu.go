package pxelinux

import (
	"io/fs"
	"slices"
	"strings"
)

const cpuFolder = "devices/system/cpu/"

// cpuFlags holds Linux's numbers for the x86 features that ifcpu.c32 can test.
var cpuFlags = map[string][]string{
	"hvm":        {"0085", "00C2"}, // vmx, svm
	"hypervisor": {"009F"},
}

// cpuHas answers one of ifcpu.c32's tests. Every node passes 64, pae and smp,
// and the module ignores a word that it does not know.
func (s *session) cpuHas(feature string) (bool, error) {
	flags, isFlag := cpuFlags[feature]
	switch {
	case !isFlag && feature != "multicore":
		return true, nil
	case s.Node.Sys == nil || isFlag && s.Node.Arch != "amd64":
		s.Log.Printf("ifcpu.c32 tests for %s; assuming a multi-core server with virtualization, and no hypervisor", feature)
		return feature != "hypervisor", nil
	case isFlag:
		alias, err := fs.ReadFile(s.Node.Sys, cpuFolder+"modalias")
		have := strings.Split(strings.TrimSpace(string(alias)), ",")
		return slices.ContainsFunc(flags, func(flag string) bool { return slices.Contains(have, flag) }), err
	}
	inPackage, err := fs.ReadFile(s.Node.Sys, cpuFolder+"cpu0/topology/core_siblings_list")
	if err != nil {
		return false, err
	}
	inCore, err := fs.ReadFile(s.Node.Sys, cpuFolder+"cpu0/topology/thread_siblings_list")
	return !slices.Equal(inPackage, inCore), err
}
