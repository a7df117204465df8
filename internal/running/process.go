package running

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"
)

type process struct {
	pid, parent, session int
	name, state          string
}

func (m machine) processes() (all []process, err error) {
	entries, err := os.ReadDir(m.path("proc"))
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if _, err := strconv.Atoi(entry.Name()); err != nil {
			continue
		}
		stat, err := os.ReadFile(m.path("proc/" + entry.Name() + "/stat"))
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH) { // it has just ended
			continue
		} else if err != nil {
			return nil, err
		}
		p, err := parseStat(string(stat))
		if err != nil {
			return nil, fmt.Errorf("/proc/%s/stat: %w", entry.Name(), err)
		}
		all = append(all, p)
	}
	return all, nil
}

// parseStat reads "PID (NAME) STATE PARENT GROUP SESSION ...". The name may hold
// any character.
func parseStat(stat string) (p process, err error) {
	start, end := strings.Index(stat, "("), strings.LastIndex(stat, ")")
	if start < 0 || end < start {
		return p, errors.New("it has no name")
	}
	p.name = stat[start+1 : end]
	_, err = fmt.Sscan(stat[:start]+stat[end+1:], &p.pid, &p.state, &p.parent, new(int), &p.session)
	return p, err
}
