package ibboot

import (
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/linux/kmod"
	"github.com/ibboot/ibboot/internal/payload/initrd"
)

// modules are the kernel modules that a plan has seen in an initrd.
type modules struct {
	wanted []string
	// files maps the path of each wanted module to that of its link's target, or to "".
	// One that is built in is listed beside modules.builtin.
	files map[string]string
	// releases are the kernels that have a module of any kind.
	releases     []string
	listsBuiltIn bool
}

func newModules(wanted []string) modules { return modules{wanted: wanted, files: map[string]string{}} }

var (
	kernelDirectory = regexp.MustCompile(`^/lib/modules/([^/]+)/`)
	// Nothing loads the copies that DKMS and a compiler leave behind.
	buildDirectory = regexp.MustCompile(`^/(var|usr/src|lib/modules/[^/]+/(build|source))/`)
)

// rooted spells a member's path in one way, in which /usr/lib is /lib.
func rooted(name string) string {
	name = path.Clean("/" + name)
	if strings.HasPrefix(name, "/usr/lib/") {
		return strings.TrimPrefix(name, "/usr")
	}
	return name
}

// moduleName returns "" for a file that is no module.
func moduleName(file string) string {
	if name, isModule := strings.CutSuffix(kmod.Plain(path.Base(file)), ".ko"); isModule {
		return strings.ReplaceAll(name, "-", "_")
	}
	return ""
}

func releaseOf(file string) string {
	if match := kernelDirectory.FindStringSubmatch(file); match != nil {
		return match[1]
	}
	return ""
}

func (s *modules) note(m initrd.Member) error {
	const mostKernels, longestPath, longestList = 64, 4096, 1 << 20
	file := rooted(m.Name)
	switch {
	case path.Base(file) == "modules.builtin" && releaseOf(file) != "":
		s.listsBuiltIn = true
		list, err := io.ReadAll(io.LimitReader(m.Content, longestList))
		for builtIn := range strings.FieldsSeq(string(list)) {
			s.keep(path.Join(path.Dir(file), path.Base(builtIn)), "")
		}
		return err
	case moduleName(file) == "":
	case m.IsLink:
		content, err := io.ReadAll(io.LimitReader(m.Content, longestPath))
		target := strings.TrimRight(string(content), "\x00")
		if !path.IsAbs(target) {
			target = path.Join(path.Dir(m.Name), target)
		}
		s.keep(file, rooted(target))
		return err
	default:
		s.keep(file, "")
		if release := releaseOf(file); release != "" && len(s.releases) < mostKernels && !slices.Contains(s.releases, release) {
			s.releases = append(s.releases, release)
		}
	}
	return nil
}

func (s *modules) keep(file, target string) {
	const mostFiles = 1024
	if slices.Contains(s.wanted, moduleName(file)) && len(s.files) < mostFiles {
		s.files[file] = target
	}
}

// exists follows links, as weak-updates has them from one kernel to another.
func (s *modules) exists(file string) bool {
	const mostLinks = 8
	for range mostLinks {
		target, found := s.files[file]
		if target == "" {
			return found
		}
		file = target
	}
	return false
}

// find returns the kernels whose modprobe would find a module, and whether it
// also lies where a script might load it by its path.
func (s *modules) find(name string) (releases []string, outside bool) {
	for _, file := range slices.Sorted(maps.Keys(s.files)) {
		if moduleName(file) != name || !s.exists(file) || buildDirectory.MatchString(file) {
			continue
		}
		if release := releaseOf(file); release != "" {
			releases = append(releases, release)
		} else {
			outside = true
		}
	}
	return releases, outside
}
