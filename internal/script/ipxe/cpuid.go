package ipxe

import (
	"encoding/binary"
	"io/fs"
	"strings"
)

// CPUID's registers, and the first of its extended functions.
const (
	eax, ebx, ecx, edx = 0, 1, 2, 3
	extended           = 0x80000000
)

// cpuFunction returns zeros for a function that the processor lacks.
func cpuFunction(function, subfunction uint32) (registers [4]uint32) {
	if function <= cpuid(function&0xffff0000, 0)[eax] {
		registers = cpuid(function, subfunction)
	}
	return registers
}

func cpuBytes(function, subfunction uint32, registers ...int) (b []byte) {
	values := cpuFunction(function, subfunction)
	for _, r := range registers {
		b = binary.LittleEndian.AppendUint32(b, values[r])
	}
	return b
}

func cpuVendor() string { return strings.Trim(string(cpuBytes(0, 0, ebx, edx, ecx)), "\x00") }

func cpuModel() string {
	var model []byte
	for function := range uint32(3) {
		model = append(model, cpuBytes(extended+2+function, 0, eax, ebx, ecx, edx)...)
	}
	return strings.Trim(string(model), "\x00")
}

// cpuidSetting reads register.function or subfunction.0x40.register.function.
func cpuidSetting(_ fs.FS, key setting) (value, bool) {
	const hasSubfunction = 0x40 << 16
	if cpuVendor() == "" || key.name == "" || key.name[0] > '9' {
		return value{}, false
	}
	function, subfunction := uint32(key.tag)&0xc00000ff, uint32(0)
	if key.tag&hasSubfunction != 0 {
		function, subfunction = function&(extended|0xff), uint32(key.tag>>24&0x7f)
	}
	registers := cpuFunction(function, subfunction)
	return provided(key, bigEndian(uint64(registers[key.tag>>8&3]), 4), hexrawType)
}

// cpuid tests a feature bit.
func (m *machine) cpuid(c call) error {
	bit, err := parseInteger(c.args[0].Text)
	if err != nil {
		return err
	}
	function, register := uint32(1), edx
	if c.has("ext") || c.has("amd") {
		function += extended
	}
	if c.has("ecx") {
		register = ecx
	}
	if cpuFunction(function, 0)[register]>>bit&1 == 0 {
		return no("the processor lacks the feature")
	}
	return nil
}
