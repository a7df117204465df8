package text

import (
	"regexp"
	"strings"
)

// This file tells a hash that names a file from a token that guards one. They
// look alike, so the words around them decide, and one with none stays hidden.

var (
	// hash matches a machine id, a commit or a digest, or a hash of Nix's store.
	hash = regexp.MustCompile(`\b(?:[0-9a-f]{128}|[0-9a-f]{64}|[0-9a-f]{40}|[0-9a-z]{32})\b`)
	// secretWord matches what sites call a token.
	secretWord = regexp.MustCompile(`(?i)token|secret|passw|session|bearer|(?:^|[^a-z])(?:(?:api|access|asset)?keys?|auth|sig|tok|otp|pass|pw|nonce|jwt|creds?|ticket)(?:$|[^a-z])`)
	// storeFolder matches a folder whose files are named by hash.
	storeFolder = regexp.MustCompile(`(?i)^(?:sha\d+|md5(?:sum)?|by-hash|blobs)$`)
	// imageSuffix matches what says that a hash is the name of a kernel or an image.
	imageSuffix = regexp.MustCompile(`^(?:\.(?:img|efi|iso|cpio|squashfs|gz|xz|zst|kernel|vmlinuz|initrd|initramfs|minisig))+$`)
	// kernelFolder matches what follows the machine id in the Boot Loader Specification's layout.
	kernelFolder = regexp.MustCompile(`^(?:0-rescue|\d+\.\d+\.\d+[^/]*)/(?:linux|initrd|microcode)[^/]*$`)
)

// namedByHash reports whether a part of a path looks random only for a hash that
// is part of an ordinary name. The part lies in the folder parent, and rest follows it.
func namedByHash(parent, part, rest string) bool {
	words := hash.ReplaceAllStringFunc(part, func(h string) string {
		// Nix leaves these letters out, and always puts a name after the hash.
		if isHex(h) || !strings.ContainsAny(h, "eotu") && strings.Contains(part, h+"-") {
			return ""
		}
		return h
	})
	switch {
	case words == part || tokenLike(words) || strings.Contains(words, "=") || secretWord.MatchString(parent) || secretWord.MatchString(words):
		return false
	case words == "":
		return storeFolder.MatchString(parent) || kernelFolder.MatchString(rest)
	}
	return words[0] != '.' || imageSuffix.MatchString(words)
}

func isHex(s string) bool { return strings.Trim(s, "0123456789abcdef") == "" }
