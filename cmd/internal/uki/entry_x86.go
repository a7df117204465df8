package uki

// x86Entry is the entry code for x86-64. Its data follows it: see entrySection.
// UEFI's offsets are 0x60 for the boot services, 0x98 for HandleProtocol, and 0x30
// and 0x38 for the size and the address of the load options.
var x86Entry = []string{
	// Find the loaded image, and save its options. If there are none, leave them so.
	"\x53",                         // push rbx
	"\x55",                         // push rbp
	"\x56",                         // push rsi
	"\x57",                         // push rdi
	"\x48\x81\xec\x48\x20\x00\x00", // sub rsp, 0x2048
	"\x48\x89\xcb",                 // mov rbx, rcx
	"\x48\x89\xd5",                 // mov rbp, rdx
	"\x48\x8d\x35\xc8\x00\x00\x00", // lea rsi, [rip+data]
	"\x48\x89\xf2",                 // mov rdx, rsi
	"\x4c\x8d\x44\x24\x20",         // lea r8, [rsp+0x20]
	"\x48\x8b\x45\x60",             // mov rax, [rbp+0x60]
	"\xff\x90\x98\x00\x00\x00",     // call [rax+0x98]
	"\x48\x85\xc0",                 // test rax, rax
	"\x0f\x85\x9e\x00\x00\x00",     // jnz leave
	"\x48\x8b\x7c\x24\x20",         // mov rdi, [rsp+0x20]
	"\x8b\x4f\x30",                 // mov ecx, [rdi+0x30]
	"\x48\x8b\x57\x38",             // mov rdx, [rdi+0x38]
	"\x89\x4c\x24\x28",             // mov [rsp+0x28], ecx
	"\x48\x89\x54\x24\x30",         // mov [rsp+0x30], rdx
	"\xd1\xe9",                     // shr ecx, 1
	"\x74\x69",                     // jz start

	// Copy the built-in line to the stack.
	"\x4c\x8d\x4c\x24\x40",     // lea r9, [rsp+0x40]
	"\x45\x31\xc0",             // xor r8d, r8d
	"\x42\x0f\xb7\x44\x06\x28", // own: movzx eax, word [rsi+r8+40]
	"\x85\xc0",                 // test eax, eax
	"\x74\x0b",                 // jz owned
	"\x66\x43\x89\x04\x01",     // mov [r9+r8], ax
	"\x49\x83\xc0\x02",         // add r8, 2
	"\xeb\xeb",                 // jmp own

	// Add the options, and watch their last eight characters for the mark.
	"\x45\x31\xd2",                 // owned: xor r10d, r10d
	"\x45\x31\xdb",                 // xor r11d, r11d
	"\x0f\xb7\x02",                 // given: movzx eax, word [rdx]
	"\x85\xc0",                     // test eax, eax
	"\x74\x26",                     // jz ended
	"\x66\x43\x89\x04\x01",         // mov [r9+r8], ax
	"\x49\x83\xc0\x02",             // add r8, 2
	"\x48\x83\xc2\x02",             // add rdx, 2
	"\x49\xc1\xe3\x08",             // shl r11, 8
	"\x49\x09\xc3",                 // or r11, rax
	"\x4c\x3b\x5e\x10",             // cmp r11, [rsi+16]
	"\x4c\x0f\x44\x56\x18",         // cmove r10, [rsi+24]
	"\x49\x81\xf8\x00\x20\x00\x00", // cmp r8, 0x2000
	"\xe0\xd3",                     // loopne given

	// Make the copy the options.
	"\x66\x43\xc7\x04\x01\x00\x00", // ended: mov word [r9+r8], 0
	"\x49\x83\xc0\x02",             // add r8, 2
	"\x4d\x29\xd0",                 // sub r8, r10
	"\x4d\x01\xd1",                 // add r9, r10
	"\x44\x89\x47\x30",             // mov [rdi+0x30], r8d
	"\x4c\x89\x4f\x38",             // mov [rdi+0x38], r9

	// Run the stub. If it returns, the loader may free its own options.
	"\x48\x89\xd9",                 // start: mov rcx, rbx
	"\x48\x89\xea",                 // mov rdx, rbp
	"\x48\x03\x76\x20",             // add rsi, [rsi+32]
	"\xff\xd6",                     // call rsi
	"\x8b\x4c\x24\x28",             // mov ecx, [rsp+0x28]
	"\x48\x8b\x54\x24\x30",         // mov rdx, [rsp+0x30]
	"\x89\x4f\x30",                 // mov [rdi+0x30], ecx
	"\x48\x89\x57\x38",             // mov [rdi+0x38], rdx
	"\x48\x81\xc4\x48\x20\x00\x00", // leave: add rsp, 0x2048
	"\x5f",                         // pop rdi
	"\x5e",                         // pop rsi
	"\x5d",                         // pop rbp
	"\x5b",                         // pop rbx
	"\xc3",                         // ret
	"\xcc\xcc\xcc",                 // padding to a multiple of eight
}
