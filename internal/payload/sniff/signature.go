package sniff

import (
	"bytes"
	"cmp"
	"crypto"
	_ "crypto/sha1" // the digests register themselves
	_ "crypto/sha512"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"io"
	"math/big"
	"slices"

	"github.com/ibboot/ibboot/internal/text"
)

// A Signature is what a UEFI program's Authenticode signature claims. Nothing here
// checks the claim, so it is good for a message or a forecast and never for trust.
type Signature struct {
	// Signer and Issuer are the certificates' names, fit to print.
	Signer, Issuer string

	issuerName []byte // in full, as DER
	issuerKey  []byte // tells issuers of one name apart; empty if it is not known
	digest     []byte // of the program
}

// ErrUnsigned means that a file has no Authenticode signature.
var ErrUnsigned = errors.New("the file has no signature")

// String follows "signed by".
func (s Signature) String() string {
	if s.Signer == s.Issuer {
		return `"` + s.Signer + `"`
	}
	return fmt.Sprintf(`"%s" under "%s"`, s.Signer, s.Issuer)
}

// SameIssuer reports whether one certificate would vouch for both signers.
func (s Signature) SameIssuer(other Signature) bool {
	return bytes.Equal(s.issuerName, other.issuerName) &&
		(len(s.issuerKey) == 0 || len(other.issuerKey) == 0 || bytes.Equal(s.issuerKey, other.issuerKey))
}

// signedData is PKCS #7 as Authenticode uses it, without the fields that follow
// those needed here.
type signedData struct {
	Version    int
	Algorithms asn1.RawValue
	Content    struct {
		Type    asn1.ObjectIdentifier
		Program struct {
			Kind   asn1.RawValue
			Digest struct {
				Algorithm asn1.RawValue
				Value     []byte
			}
		} `asn1:"explicit,tag:0"`
	}
	Certificates []asn1.RawValue `asn1:"optional,tag:0"`
	Revocations  []asn1.RawValue `asn1:"optional,tag:1"`
	Signers      []struct {
		Version     int
		Certificate struct {
			Issuer asn1.RawValue
			Serial *big.Int
		}
	} `asn1:"set"`
}

// ReadSignature returns a program's first signature, which is the only one that
// Linux looks at. If there is none, the error is ErrUnsigned.
func ReadSignature(f *io.SectionReader) (Signature, error) {
	const header, longest = 8, 1 << 20
	pe, _ := parsePE(readHead(io.NewSectionReader(f, 0, HeadSize), HeadSize))
	if pe.signatureEnd == 0 {
		return Signature{}, ErrUnsigned
	}
	size := min(pe.signatureEnd-pe.signatureStart, longest)
	der := readHead(io.NewSectionReader(f, pe.signatureStart, size), int(size)).from(header)
	var message struct {
		Type asn1.ObjectIdentifier
		Data signedData `asn1:"explicit,tag:0"`
	}
	if _, err := asn1.Unmarshal(der, &message); err != nil || len(message.Data.Signers) == 0 {
		return Signature{}, errors.New("the signature is not in Authenticode's form")
	}
	return message.Data.signature()
}

func (d signedData) signature() (Signature, error) {
	id := d.Signers[0].Certificate
	var names pkix.RDNSequence
	if _, err := asn1.Unmarshal(id.Issuer.FullBytes, &names); err != nil {
		return Signature{}, errors.New("the signature does not name its issuer")
	}
	var issuer pkix.Name
	issuer.FillFromRDNSequence(&names)
	s := Signature{
		Signer: quote(fmt.Sprintf("serial number %x", id.Serial)), Issuer: commonName(issuer),
		issuerName: id.Issuer.FullBytes, digest: d.Content.Program.Digest.Value,
	}
	for _, raw := range d.Certificates {
		// Linux takes some certificates that Go does not. The serial number then stands for the name.
		cert, err := x509.ParseCertificate(raw.FullBytes)
		if err != nil || cert.SerialNumber.Cmp(id.Serial) != 0 || !bytes.Equal(cert.RawIssuer, id.Issuer.FullBytes) {
			continue
		}
		s.Signer, s.issuerKey = commonName(cert.Subject), cert.AuthorityKeyId
		if len(s.issuerKey) == 0 && bytes.Equal(cert.RawSubject, cert.RawIssuer) {
			s.issuerKey = cert.RawSubjectPublicKeyInfo
		}
		break
	}
	return s, nil
}

func commonName(name pkix.Name) string {
	const longest = 128
	s := cmp.Or(name.CommonName, name.String())
	return text.Escape(s[:min(len(s), longest)])
}

var digestsBySize = map[int]crypto.Hash{20: crypto.SHA1, 32: crypto.SHA256, 48: crypto.SHA384, 64: crypto.SHA512}

// Covers reports whether f is the program that s was made for. It hashes what Linux
// does: the headers but for two fields, each section, and what precedes the signature.
func (s Signature) Covers(f *io.SectionReader) (bool, error) {
	pe, isPE := parsePE(readHead(io.NewSectionReader(f, 0, HeadSize), HeadSize))
	kind, known := digestsBySize[len(s.digest)]
	if !isPE || !known {
		return false, nil
	}
	var sections [][2]int64
	hashed := pe.headersEnd
	for header := range slices.Chunk(pe.table, sectionHeader) {
		start, size := header.number(20, 4), header.number(16, 4)
		sections, hashed = append(sections, [2]int64{start, start + size}), hashed+size
	}
	if hashed > f.Size() { // sections overlap, or lie outside the file
		return false, nil
	}
	slices.SortStableFunc(sections, func(a, b [2]int64) int { return cmp.Compare(a[0], b[0]) })
	headers := [][2]int64{{0, pe.checksumAt}, {pe.checksumAt + 4, pe.signatureEntryAt}, {pe.signatureEntryAt + 8, pe.headersEnd}}
	rest := [2]int64{hashed, f.Size() - (pe.signatureEnd - pe.signatureStart)}
	h := kind.New()
	for _, part := range append(slices.Concat(headers, sections), rest) {
		if _, err := io.Copy(h, io.NewSectionReader(f, part[0], max(part[1]-part[0], 0))); err != nil {
			return false, err
		}
	}
	return bytes.Equal(h.Sum(nil), s.digest), nil
}
