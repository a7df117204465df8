package grub

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/smbios"
)

const smbiosOptions = "t:type= h:handle= m:match= b:get-byte= w:get-word= d:get-dword= q:get-qword= s:get-string= u:get-uuid= :set= :linux"

// fieldSizes are the bytes that each --get option reads.
var fieldSizes = map[string]int{"get-byte": 1, "get-word": 2, "get-dword": 4, "get-qword": 8, "get-string": 1, "get-uuid": 16}

// smbiosSettings are iPXE's names for the fields that a plan can be given, by type,
// option and offset.
var smbiosSettings = map[string]string{
	"1 get-string 4": "manufacturer", "1 get-string 5": "product", "1 get-string 7": "serial", "1 get-uuid 8": "uuid",
	"2 get-string 7": "board-serial", "3 get-string 8": "asset",
}

func (m *machine) smbios(c call) error {
	var getters []string
	for getter := range fieldSizes {
		if c.has(getter) {
			getters = append(getters, getter)
		}
	}
	if len(getters) != 1 {
		return errors.New("it takes one of the --get options")
	}
	value, err := m.smbiosField(c, getters[0], number(c.option(getters[0]).Text))
	if err != nil {
		return err
	}
	if c.has("linux") { // as in a module's alias
		value = strings.Map(func(r rune) rune {
			if r <= ' ' || r >= 0x7f || r == ':' {
				return -1
			}
			return r
		}, value)
	}
	return m.setOrPrint(c, env.Mark(value, env.Label))
}

func (m *machine) smbiosField(c call, getter string, offset uint64) (string, error) {
	kind, handle := number(c.option("type").Text), number(c.option("handle").Text)
	if name, named := smbiosSettings[fmt.Sprint(kind, " ", getter, " ", offset)]; named {
		if value, ok := m.Node.SMBIOS[name]; ok {
			return value, nil
		}
		if m.Node.Sys == nil {
			return "", fmt.Errorf("a plan has no SMBIOS table; give it -set %s=VALUE", name)
		}
	}
	if m.Node.Sys == nil {
		return "", errors.New("a plan has no SMBIOS table")
	}
	table, err := fs.ReadFile(m.Node.Sys, smbios.TableFile)
	if err != nil {
		return "", err
	}
	m.Pacer.Work(len(table))
	skip := min(max(number(c.option("match").Text), 1), 1<<16) - 1
	s, found := smbios.Find(table, int(skip), func(s smbios.Structure) bool {
		return (!c.has("type") || uint64(s.Type()) == kind) && (!c.has("handle") || uint64(s.Handle()) == handle)
	})
	if !found {
		return "", errors.New("no structure matches")
	}
	field := s.Fields[min(offset, uint64(len(s.Fields))):]
	if len(field) < fieldSizes[getter] {
		return "", errors.New("the field lies outside the structure")
	}
	le := binary.LittleEndian
	switch getter {
	case "get-string":
		if text := s.Text(int(field[0])); text != "" {
			return text, nil
		}
		return "", errors.New("the string is not set")
	case "get-uuid":
		return fmt.Sprintf("%08x-%04x-%04x-%x-%x", le.Uint32(field), le.Uint16(field[4:]), le.Uint16(field[6:]), field[8:10], field[10:16]), nil
	}
	var wide [8]byte
	copy(wide[:], field[:fieldSizes[getter]])
	return strconv.FormatUint(le.Uint64(wide[:]), 10), nil
}
