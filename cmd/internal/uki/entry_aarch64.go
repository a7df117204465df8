package uki

// arm64Entry is the entry code for arm64. Its data follows it: see entrySection.
// UEFI's offsets are 0x60 for the boot services, 0x98 for HandleProtocol, and 0x30
// and 0x38 for the size and the address of the load options.
var arm64Entry = []uint32{
	// Find the loaded image, and save its options. If there are none, leave them so.
	0xa9bb7bfd, // stp x29, x30, [sp, #-80]!
	0x910003fd, // mov x29, sp
	0xa90153f3, // stp x19, x20, [sp, #16]
	0xa9025bf5, // stp x21, x22, [sp, #32]
	0xd1400bff, // sub sp, sp, #0x2000
	0xd10043ff, // sub sp, sp, #16
	0xaa0003f3, // mov x19, x0
	0xaa0103f4, // mov x20, x1
	0x10000695, // adr x21, data
	0xaa1503e1, // mov x1, x21
	0x9100c3a2, // add x2, x29, #48
	0xf9403288, // ldr x8, [x20, #0x60]
	0xf9404d08, // ldr x8, [x8, #0x98]
	0xd63f0100, // blr x8
	0xb5000520, // cbnz x0, leave
	0xf9401bb6, // ldr x22, [x29, #48]
	0xb94032c2, // ldr w2, [x22, #0x30]
	0xf9401ec3, // ldr x3, [x22, #0x38]
	0xa9038fa2, // stp x2, x3, [x29, #56]
	0x53017c42, // lsr w2, w2, #1
	0x34000362, // cbz w2, start

	// Copy the built-in line to the stack.
	0x9100a2a4, // add x4, x21, #40
	0xd2800005, // mov x5, #0
	0x78656880, // own: ldrh w0, [x4, x5]
	0x34000080, // cbz w0, owned
	0x78256be0, // strh w0, [sp, x5]
	0x910008a5, // add x5, x5, #2
	0x17fffffc, // b own

	// Add the options, and watch their last eight characters for the mark.
	0xa94126a8, // owned: ldp x8, x9, [x21, #16]
	0xd2800006, // mov x6, #0
	0xd2800007, // mov x7, #0
	0x78402460, // given: ldrh w0, [x3], #2
	0x34000120, // cbz w0, ended
	0x78256be0, // strh w0, [sp, x5]
	0x910008a5, // add x5, x5, #2
	0xaa072007, // orr x7, x0, x7, lsl #8
	0xeb0800ff, // cmp x7, x8
	0x9a860126, // csel x6, x9, x6, eq
	0x37680065, // tbnz x5, #13, ended
	0x51000442, // sub w2, w2, #1
	0x35fffee2, // cbnz w2, given

	// Make the copy the options.
	0x78256bff, // ended: strh wzr, [sp, x5]
	0x910008a5, // add x5, x5, #2
	0xcb0600a5, // sub x5, x5, x6
	0x8b2663e6, // add x6, sp, x6
	0xb90032c5, // str w5, [x22, #0x30]
	0xf9001ec6, // str x6, [x22, #0x38]

	// Run the stub. If it returns, the loader may free its own options.
	0xaa1303e0, // start: mov x0, x19
	0xaa1403e1, // mov x1, x20
	0xf94012a8, // ldr x8, [x21, #32]
	0x8b0802a8, // add x8, x21, x8
	0xd63f0100, // blr x8
	0xa9438fa2, // ldp x2, x3, [x29, #56]
	0xb90032c2, // str w2, [x22, #0x30]
	0xf9001ec3, // str x3, [x22, #0x38]
	0x910003bf, // leave: mov sp, x29
	0xa94153f3, // ldp x19, x20, [sp, #16]
	0xa9425bf5, // ldp x21, x22, [sp, #32]
	0xa8c57bfd, // ldp x29, x30, [sp], #80
	0xd65f03c0, // ret
}
