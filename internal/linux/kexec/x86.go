package kexec

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
)

// This file follows Linux's x86 boot protocol, for its 64-bit entry
// (Documentation/x86/boot.rst and zero-page.rst).

// Offsets in the boot parameters. Those of the setup header are the same in a bzImage.
const (
	screenInfoAt     = 0x000
	extMemAt         = 0x002 // inside the screen's fields
	screenInfoEnd    = 0x040
	rsdpAt           = 0x070
	initrdHighAt     = 0x0c0
	initrdSizeHighAt = 0x0c4
	cmdlineHighAt    = 0x0c8
	efiSignatureAt   = 0x1c0
	efiRangeSizeAt   = 0x1c8
	efiMapAt         = 0x1d0
	efiMapSizeAt     = 0x1d4
	efiMapHighAt     = 0x1dc
	efiInfoEnd       = 0x1e0
	altMemAt         = 0x1e0
	e820CountAt      = 0x1e8
	eddCountsAt      = 0x1e9
	eddCountsEnd     = 0x1eb
	secureBootAt     = 0x1ec

	headerAt       = 0x1f1 // which begins with the number of setup sectors
	headerLengthAt = 0x201 // counted from the next byte
	loaderAt       = 0x210
	loadFlagsAt    = 0x211
	initrdAt       = 0x218
	initrdSizeAt   = 0x21c
	cmdlineAt      = 0x228
	alignmentAt    = 0x230
	xloadFlagsAt   = 0x236
	subarchAt      = 0x23c
	setupDataAt    = 0x250
	preferredAt    = 0x258
	initSizeAt     = 0x260
	shortestHeader = 0x264

	eddSignaturesAt = 0x290 // where the longest header would end
	e820At          = 0x2d0
	eddAt           = 0xd00
	eddEnd          = 0xeec
	paramsSize      = 0x1000
)

// The kinds of record in the list of setup data.
const (
	setupE820 = 1
	setupEFI  = 4
	setupSeed = 9
)

const x86Page = 0x1000

// A bzImage is a kernel file, taken apart.
type bzImage struct {
	header []byte // from headerAt
	code   []byte // without the 16-bit setup
	// memory is what it unpacks itself in. All of that must be a segment, or the
	// page tables of the jump might lie in it.
	memory, align, lowest uint64
	fiveLevels            bool
}

func parseBzImage(file []byte) (bzImage, error) {
	const sector, fiveLevelFlag, largestAlignment = 512, 1 << 5, 1 << 30
	if len(file) < 2*sector {
		return bzImage{}, badHeader("is cut short")
	}
	headerEnd := headerLengthAt + 1 + int(file[headerLengthAt])
	codeAt := (1 + int(cmp.Or(file[headerAt], 4))) * sector
	align := uint64(le.Uint32(file[alignmentAt:]))
	switch {
	case headerEnd < shortestHeader || headerEnd > eddSignaturesAt:
		return bzImage{}, badHeader(fmt.Sprintf("ends at %#x", headerEnd))
	case len(file) <= codeAt+entry64:
		return bzImage{}, badHeader("leaves no room for code")
	case bits.OnesCount64(align) != 1 || align > largestAlignment:
		return bzImage{}, badHeader(fmt.Sprintf("asks for the alignment %#x", align))
	}
	return bzImage{
		header: file[headerAt:headerEnd],
		code:   file[codeAt:],
		memory: roundUp(max(uint64(le.Uint32(file[initSizeAt:])), length(file[codeAt:])), x86Page),
		align:  max(align, x86Page),
		// A kernel below its preferred address would unpack itself there, over the initrd.
		lowest:     max(le.Uint64(file[preferredAt:]), 1<<20),
		fiveLevels: file[xloadFlagsAt]&fiveLevelFlag != 0,
	}, nil
}

// x86Layout places, from the bottom: the kernel, the initrd, the boot parameters
// with all that they point to, and a page for the entry stub and its stack.
func x86Layout(f firmware, kernel, initrd []byte, cmdline string, seed []byte) (layout, error) {
	image, err := parseBzImage(kernel)
	switch {
	case err != nil:
		return layout{}, err
	case f.fiveLevels && !image.fiveLevels:
		return layout{}, &RefusedError{Reason: "the running kernel uses 5-level paging, which the new one lacks", Next: addNo5lvl}
	case f.efi != nil && string(f.params[efiSignatureAt:][:4]) != "EL64":
		return layout{}, &RefusedError{Reason: "kexec cannot pass 32-bit UEFI on", Next: "add efi=noruntime to the arguments of ibboot's own kernel"}
	}
	params := func(at, initrdAt uint64) []byte {
		p := newBootParams(at, image)
		p.setEntry(initrdAt, length(initrd), cmdline)
		p.setFirmware(f)
		if len(seed) > 0 {
			p.addSetupData(setupSeed, seed)
		}
		return p.data
	}
	initrdSpan, paramsSpan := roundUp(length(initrd), x86Page), roundUp(length(params(0, 0)), x86Page)
	return layout{
		size: image.memory + initrdSpan + paramsSpan + x86Page, align: image.align, lowest: image.lowest,
		at: func(base uint64) (uint64, []segment, error) {
			initrdAt := base + image.memory
			paramsAt := initrdAt + initrdSpan
			stubAt := paramsAt + paramsSpan
			return stubAt, []segment{
				{image.code, base, image.memory},
				{initrd, initrdAt, initrdSpan},
				{params(paramsAt, initrdAt), paramsAt, paramsSpan},
				{entryStub(stubAt, paramsAt, base+entry64), stubAt, x86Page},
			}, nil
		},
	}, nil
}

// bootParams builds the boot parameters, followed by what they point to.
type bootParams struct {
	at   uint64 // their physical address
	data []byte
}

func newBootParams(at uint64, image bzImage) *bootParams {
	const kexecLoader = 0xd0
	p := &bootParams{at, make([]byte, paramsSize)}
	copy(p.data[headerAt:], image.header)
	p.data[loaderAt], p.data[loadFlagsAt] = kexecLoader, 0
	le.PutUint64(p.data[setupDataAt:], 0)
	return p
}

// add appends b, and returns its physical address.
func (p *bootParams) add(b []byte) uint64 {
	offset := roundUp(length(p.data), 16)
	p.data = slices.Concat(p.data, make([]byte, offset-length(p.data)), b)
	return p.at + offset
}

// addSetupData puts a record at the head of the list.
func (p *bootParams) addSetupData(kind uint32, content []byte) {
	record := slices.Clone(p.data[setupDataAt:][:8])
	record = le.AppendUint32(le.AppendUint32(record, kind), uint32(len(content)))
	at := p.add(append(record, content...))
	le.PutUint64(p.data[setupDataAt:], at)
}

// putHalves stores a number whose high half was added to the protocol later.
func (p *bootParams) putHalves(lowAt, highAt int, n uint64) {
	le.PutUint32(p.data[lowAt:], uint32(n))
	le.PutUint32(p.data[highAt:], uint32(n>>32))
}

func (p *bootParams) setEntry(initrd, initrdSize uint64, cmdline string) {
	if initrdSize == 0 {
		initrd = 0
	}
	p.putHalves(initrdAt, initrdHighAt, initrd)
	p.putHalves(initrdSizeAt, initrdSizeHighAt, initrdSize)
	p.putHalves(cmdlineAt, cmdlineHighAt, p.add([]byte(cmdline+"\x00")))
}

func (p *bootParams) setFirmware(f firmware) {
	keep := func(start, end int) { copy(p.data[start:end], f.params[start:end]) }
	keep(screenInfoAt, screenInfoEnd)
	keep(subarchAt, subarchAt+4)
	// EDD describes the BIOS's disks.
	keep(eddCountsAt, eddCountsEnd)
	keep(eddSignaturesAt, e820At)
	keep(eddAt, eddEnd)
	le.PutUint64(p.data[rsdpAt:], cmp.Or(le.Uint64(f.params[rsdpAt:]), f.rsdp))
	p.setMemoryMap(f.e820)
	if f.efi != nil {
		keep(efiSignatureAt, efiInfoEnd)
		keep(secureBootAt, secureBootAt+1)
		p.setEFI(f.efi)
	}
}

func (p *bootParams) setMemoryMap(entries []e820Entry) {
	const entrySize, firstMiB, extMemLimit = 20, 1 << 20, 63 << 10
	var table []byte
	var extendedKiB uint64 // two old fields hold the size of the RAM from 1 MiB on
	for _, e := range entries {
		table = le.AppendUint32(le.AppendUint64(le.AppendUint64(table, e.start), e.size()), e.kind)
		if e.has(firstMiB) && e.kind == e820Kinds["System RAM"] {
			extendedKiB = (e.end - 1 - firstMiB) >> 10
		}
	}
	le.PutUint16(p.data[extMemAt:], uint16(min(extendedKiB, extMemLimit)))
	le.PutUint32(p.data[altMemAt:], uint32(min(extendedKiB, 1<<32-1)))

	count := min(len(entries), e820Limit)
	p.data[e820CountAt] = byte(count)
	copy(p.data[e820At:], table[:count*entrySize])
	if rest := table[count*entrySize:]; len(rest) > 0 {
		p.addSetupData(setupE820, rest)
	}
}

func (p *bootParams) setEFI(efi *efiState) {
	const fieldsSize, recordSize = 40, 96
	// Firmware may pad its descriptors, and the kernel goes on with that size.
	size := max(int(le.Uint32(p.data[efiRangeSizeAt:])), fieldsSize)
	var table []byte
	for _, r := range efi.runtime {
		table = append(table, words(size, r.kind, r.physical, r.virtual, r.pages, r.attribute)...)
	}
	le.PutUint32(p.data[efiRangeSizeAt:], uint32(size))
	le.PutUint32(p.data[efiMapSizeAt:], uint32(len(table)))
	p.putHalves(efiMapAt, efiMapHighAt, p.add(table))
	p.addSetupData(setupEFI, words(recordSize, efi.vendor, 0, efi.configTable, efi.smbios))
}

// words returns size bytes that begin with the given 64-bit words.
func words(size int, values ...uint64) []byte {
	b := make([]byte, size)
	for i, value := range values {
		le.PutUint64(b[8*i:], value)
	}
	return b
}

// entry64 is where the 64-bit entry lies in a kernel's code.
const entry64 = 0x200

// entryStub returns code that, run at the given address, enters the kernel. kexec
// calls it in long mode, with memory mapped one to one and interrupts off, but
// with no descriptor table. The protocol asks for one, and for params in RSI.
func entryStub(at, params, kernel uint64) []byte {
	const (
		codeSelector, dataSelector = 0x10, 0x18
		flatCode64, flatData       = 0x00af_9a00_0000_ffff, 0x00cf_9200_0000_ffff
		tableAt, tableSize         = 0x80, 4 * 8
		pointerAt                  = tableAt + tableSize
	)
	with := func(operand uint64, opcode ...byte) []byte { return le.AppendUint64(opcode, operand) }
	code := slices.Concat(
		with(at+pointerAt, 0x48, 0xb8),      // mov rax, the table's pointer
		[]byte{0x0f, 0x01, 0x10},            // lgdt [rax]
		[]byte{0xb8, dataSelector, 0, 0, 0}, // mov eax, dataSelector
		[]byte{0x8e, 0xd8},                  // mov ds, eax
		[]byte{0x8e, 0xc0},                  // mov es, eax
		[]byte{0x8e, 0xd0},                  // mov ss, eax
		[]byte{0x8e, 0xe0},                  // mov fs, eax
		[]byte{0x8e, 0xe8},                  // mov gs, eax
		with(at+x86Page, 0x48, 0xbc),        // mov rsp, the end of this page
		with(params, 0x48, 0xbe),            // mov rsi, params
		with(kernel, 0x48, 0xb8),            // mov rax, kernel
		[]byte{0x6a, codeSelector},          // push codeSelector
		[]byte{0x50},                        // push rax
		[]byte{0x48, 0xcb},                  // far return, which loads CS too
	)
	table := words(tableSize, 0, 0, flatCode64, flatData)
	pointer := le.AppendUint64(le.AppendUint16(nil, tableSize-1), at+tableAt)
	return slices.Concat(code, make([]byte, tableAt-len(code)), table, pointer)
}
