package trust

import (
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"slices"
	"strings"

	"aead.dev/minisign"
	"golang.org/x/crypto/blake2b"

	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/text"
)

// ParseKey reads a minisign public key, as a file or as its bare base64, and
// returns it as image.Config keeps it.
func ParseKey(file []byte) (string, error) {
	key, err := parseKey(file)
	if err != nil {
		return "", err
	}
	return key.String(), nil
}

func parseKey(file []byte) (key minisign.PublicKey, err error) {
	const secretKeyLength = 212 // in base64
	var found []string
	for line := range strings.Lines(string(tidy(file))) {
		if !strings.HasPrefix(strings.ToLower(line), "untrusted comment:") && line[0] != '#' {
			found = append(found, strings.TrimSpace(line))
		}
	}
	switch {
	case len(found) == 1 && len(found[0]) == secretKeyLength:
		return key, errors.New("this is a minisign secret key; give the public one, minisign.pub")
	case len(found) == 0 || key.UnmarshalText([]byte(found[0])) != nil:
		return key, errors.New("not a minisign public key, which is 56 characters of base64 that start with RW")
	case len(found) > 1:
		return key, errors.New("more follows the minisign public key; give each key by itself")
	}
	return key, nil
}

func keyName(id uint64) string { return fmt.Sprintf("%016X", id) }

// NewHash returns the hash that Signature.Verify needs of a file.
func NewHash() (hash.Hash, error) { return blake2b.New512(nil) }

// A Signature is a well-formed minisign signature from one of the site's keys.
type Signature struct {
	parsed minisign.Signature
	key    ed25519.PublicKey
}

var errNoSignature = &Error{Reason: "its .minisig file is not a minisign signature"}

// Signature reads a .minisig file, and checks all that it can without the
// signed file. It fails with an *Error.
func (p *Policy) Signature(file []byte) (*Signature, error) {
	s := &Signature{}
	lines := slices.DeleteFunc(strings.Split(text.Clean(file), "\n"), func(l string) bool { return strings.TrimSpace(l) == "" })
	if len(lines) != 4 {
		return nil, errNoSignature
	}
	// The trusted comment is signed as it stands, so spaces at its end may be
	// its own, or an editor's.
	_, comment, _ := strings.Cut(lines[2], "trusted comment: ")
	signed := func(comment string) bool {
		return ed25519.Verify(s.key, slices.Concat(s.parsed.Signature[:], []byte(comment)), s.parsed.CommentSignature[:])
	}
	bare := fmt.Sprintf("untrusted comment: \n%s\ntrusted comment: \n%s", strings.TrimSpace(lines[1]), strings.TrimSpace(lines[3]))
	if s.parsed.UnmarshalText([]byte(bare)) != nil {
		return nil, errNoSignature
	}
	var names []string
	for _, key := range p.keys {
		names = append(names, keyName(key.ID()))
		if key.ID() != s.parsed.KeyID {
			continue
		}
		// The library verifies only what it has read itself, in order, so take
		// the key from its stored form: algorithm, ID, key.
		stored, err := base64.StdEncoding.DecodeString(key.String())
		if err != nil {
			return nil, err
		}
		s.key = stored[len(stored)-ed25519.PublicKeySize:]
		if !signed(comment) && !signed(strings.TrimSpace(comment)) {
			return nil, &Error{Reason: "its .minisig file was altered after key " + s.Key() + " made it"}
		}
		return s, nil
	}
	return nil, &Error{Reason: fmt.Sprintf("it is signed by key %s, and this image trusts only %s", s.Key(), strings.Join(names, ", "))}
}

// Key returns the signing key's ID, as minisign prints it.
func (s *Signature) Key() string { return keyName(s.parsed.KeyID) }

// Verify checks f, whose sum by NewHash is given. It fails with an *Error.
func (s *Signature) Verify(f *payload.File, sum []byte) error {
	check := func(message []byte) error {
		if !ed25519.Verify(s.key, message, s.parsed.Signature[:]) {
			return &Error{Reason: "it does not match its signature by key " + s.Key()}
		}
		return nil
	}
	if s.parsed.Algorithm == minisign.HashEdDSA {
		return check(sum)
	}
	// The signature does not cover its own format. Another file's signed hash could
	// therefore be served as a 64-byte file with a legacy signature.
	if f.Size() == blake2b.Size {
		return &Error{Reason: "a file of 64 bytes cannot be signed in minisign's legacy format"}
	}
	return f.View(check) // the legacy format signs the file itself
}
