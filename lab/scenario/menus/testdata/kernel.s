# A stand-in for Linux. It writes STX, its command line, a NUL, its mark, its initrd
# and ETX to QEMU's debug console. PXELINUX, linux16 and Red Hat's GRUB for BIOS start it
# in real mode, where it then ends QEMU if that has a device for it. Other builds of
# GRUB start it at its body.
# As a disk, it writes "local-boot".

	.set CONSOLE, 0xe9
	.set EXIT, 0xf4
	.set BODY, 0x100000

	.code16
disk:	xor %ax, %ax
	mov %ax, %ds
	mov $0x7c00 + (local - disk), %si
	mov $local_end - local, %cx
	mov $CONSOLE, %dx
	cld
	rep outsb
	out %al, $EXIT
1:	hlt
	jmp 1b
local:	.ascii "local-boot"
local_end:

# The setup header of Linux's x86 boot protocol.
	.org 0x1f1
	.byte 1			# setup sectors
	.org 0x1f4
	.long 3072 / 16		# the body's size
	.org 0x1fe
	.word 0xaa55
setup:	.byte 0xeb, start - setup - 2
	.ascii "HdrS"
	.word 0x020f		# version
	.org 0x211
	.byte 1			# the body is loaded high
	.org 0x214
	.long BODY
initrd:	.long 0
initrd_size:
	.long 0
	.org 0x228
cmdline:
	.long 0
	.long 0x7fffffff	# the highest address for an initrd
	.org 0x236
	.word 0x7f		# xloadflags: a 64-bit kernel
	.long 8191		# the longest command line
	.org 0x258
	.quad BODY
	.long 0x10000		# memory needed

	.org 0x26c
start:	cli
	cld
	mov cmdline - disk, %esi
	mov initrd - disk, %ebx
	mov initrd_size - disk, %ebp

	# Protected mode gives DS a segment that spans all memory.
	xor %eax, %eax
	mov %ds, %ax
	shl $4, %eax
	add %eax, gdt_base - disk
	lgdtl gdt_limit - disk
	mov %cr0, %eax
	or $1, %al
	mov %eax, %cr0
	mov $8, %ax
	mov %ax, %ds

	mov $CONSOLE, %dx
	mov $2, %al
	out %al, %dx
1:	cmpb $0, (%esi)
	je 2f
	addr32 outsb
	jmp 1b
2:	addr32 outsb
	mov $BODY + (mark - body32), %esi
	mov $64, %ecx
	addr32 rep outsb
	mov %ebx, %esi
	mov %ebp, %ecx
	addr32 rep outsb
	mov $3, %al
	out %al, %dx
	out %al, $EXIT
3:	hlt
	jmp 3b

gdt:	.quad 0, 0x00cf92000000ffff
gdt_limit:
	.word 15
gdt_base:
	.long gdt - disk

# The report is the same in both of the body's modes, but for the register that
# points at the header.
	.macro report header
	cld
	mov initrd - disk(\header), %ebx
	mov initrd_size - disk(\header), %ebp
	mov cmdline - disk(\header), %esi
	mov $CONSOLE, %dx
	mov $2, %al
	out %al, %dx
1:	cmpb $0, (\header)
	je 2f
	outsb
	jmp 1b
2:	outsb
	mov $BODY + (mark - body32), %esi
	mov $64, %ecx
	rep outsb
	mov %ebx, %esi
	mov %ebp, %ecx
	rep outsb
	mov $3, %al
	out %al, %dx
3:	hlt
	jmp 3b
	.endm

	.org 1024
	.code32
body32:	report %esi

# GRUB for UEFI starts it here.
	.org 1024 + 0x200
	.code64
	report %rsi
	.balign 16
mark:
