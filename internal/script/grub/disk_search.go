package grub

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/linux/disk"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
)

// Hints only say where to look first, which matters only if two volumes match.
const searchOptions = "f:file l:label u:fs-uuid s:set? n:no-floppy :efidisk-only r:root-dev-only " +
	"h:hint= :hint-ieee1275= :hint-bios= :hint-baremetal= :hint-efi= :hint-arc="

const biosBootType = "21686148-6449-6e6f-744e-656564454649"

// A query is what search looks for.
type query struct {
	by  string // "file", "label" or "fs-uuid"
	key string
}

func (q query) String() string {
	return "the " + strings.TrimPrefix(q.by, "fs-") + " " + text.Brief(q.key)
}

func (m *machine) search(c call) error {
	args := slices.DeleteFunc(c.args, func(w word) bool { return strings.HasPrefix(w.Text, "--hint-") })
	variable := c.option("set")
	if len(args) == 0 && variable.Text != "" { // as in "search --file --set /vmlinuz"
		args, variable = []word{variable}, word{}
	}
	if c.has("set") {
		variable = cmp.Or(variable, own("root"))
	}
	kinds := []string{"label", "fs-uuid", "file"}
	kind := slices.IndexFunc(kinds, c.has)
	if kind < 0 || len(args) == 0 {
		return errors.New("it takes --file, --label or --fs-uuid, and what to look for")
	}
	return m.searchFor(query{kinds[kind], args[0].Text}, variable, c.has("root-dev-only"))
}

// searchBy is search.file and its like, which take a key, a variable and hints.
func (m *machine) searchBy(c call) error {
	if len(c.args) == 0 {
		return errors.New("it takes what to look for")
	}
	by := map[string]string{"search.file": "file", "search.fs_label": "label", "search.fs_uuid": "fs-uuid"}[c.name]
	return m.searchFor(query{by, c.args[0].Text}, append(c.args, word{})[1], false)
}

func (m *machine) searchFor(q query, variable word, besideRoot bool) error {
	found, closed, err := m.findAll(q)
	root := m.get("root").Text
	switch {
	case err != nil:
		return err
	case len(found) > 1:
		return m.inDoubt(fmt.Errorf("both %s and %s have %v", found[0].Name, found[1].Name, q))
	case len(found) == 1:
		if drive, _, _ := strings.Cut(root, ","); besideRoot && isDisk(drive) && drive != m.deviceName(found[0].disk, nil) {
			return m.inDoubt(fmt.Errorf("%s has %v, but is on another disk than $root", found[0].Name, q))
		}
		if variable.Text == "" {
			return nil
		}
		return m.setNamed(variable, env.Mark(m.deviceName(found[0].disk, found[0].Volume), env.Given))
	case closed == nil:
		m.printf("%v", m.at.wrap(fmt.Errorf("no volume has %v", q)))
		return exitStatus(notFound)
	case variable.Text == "root" && isDisk(root) && !strings.HasPrefix(root, "hd"):
		// Found or not, $root is out of reach, and any use of it says so. grub-mkconfig
		// looks in this way for a picture that is on LVM.
		return nil
	}
	return m.cannotLook(fmt.Errorf("no volume that ibboot can read has %v, and %s is %s", q, closed.Name, cmp.Or(closed.Format, "of no known format")))
}

// findAll returns the volumes that match, and one that GRUB alone may be able to look into.
func (m *machine) findAll(q query) (found []diskFile, closed *env.Volume, err error) {
	disks, err := m.listDisks()
	for _, d := range disks {
		for _, v := range d.Volumes {
			m.Pacer.Work(stepCost)
			holdsOthers := v.Format == "" || v.Format == disk.LUKS || strings.HasSuffix(v.Format, "_member")
			matches := false
			switch {
			case v.Format == "swap" || v.Type == biosBootType || slices.Contains([]string{"05", "0f", "85"}, v.Type):
				continue
			case holdsOthers:
				closed = v
			}
			switch {
			case q.key == "":
			case q.by == "label":
				matches = v.Label == q.key
			case q.by == "fs-uuid":
				matches = strings.EqualFold(v.UUID, q.key)
			case !holdsOthers && q.key[0] == '/':
				m.Pacer.Work(memdiskCost)
				info, err := v.Stat(m.ctx, q.key)
				if err != nil {
					return nil, nil, m.inDoubt(fmt.Errorf("looking for %v: %w", q, err))
				}
				matches = info != nil && !info.IsDir()
			}
			if matches {
				found = append(found, diskFile{Volume: v, disk: d})
			}
		}
	}
	return found, closed, err
}

// probeVolume is probe, for what a Volume says of itself.
func (m *machine) probeVolume(c call) error {
	if len(c.args) != 1 {
		return onlyGRUB(m, c)
	}
	device := c.args[0]
	if !strings.HasPrefix(device.Text, "(") {
		device = inBrackets(device)
	}
	f, err := m.findVolume(concat(device, own("/")))
	if err != nil {
		return err
	}
	for _, field := range [][2]string{{"fs-uuid", f.UUID}, {"label", f.Label}, {"part-uuid", f.PartUUID}} {
		if c.has(field[0]) && field[1] != "" {
			return m.setOrPrint(c, own(field[1]))
		}
	}
	return onlyGRUB(m, c)
}

func inBrackets(device word) word { return concat(concat(own("("), device), own(")")) }
