// Package swarm is the source that fills a file from other nodes. It runs
// ibboot-swarm, the BitTorrent engine, which is another program because it is
// larger than the rest of an image.
//
// The engine reads a Job from its standard input, and writes Reports to its
// standard output, all as JSON. It fills the file's memory through descriptor 3,
// and closes that when the file is whole. It seeds from descriptor 4 until its
// input ends, and then for at most Linger. If it fails, it says why on its
// standard error.
package swarm

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/ibboot/ibboot/internal/fetch/assembly"
	"github.com/ibboot/ibboot/internal/text"
)

const (
	// Program is the engine's name, and Command the argument that starts it.
	Program = "ibboot-swarm"
	Command = "node"
	// Port is the server's, unless another is named.
	Port = "6880"

	// MinSize is the size of the smallest file that is shared. Kernels are larger.
	MinSize = 4 << 20
	// Samples and SampleSize say how much of a file is compared to match it.
	Samples    = 8
	SampleSize = 1 << 10
	// MaxProofRanges is the most ranges that a file's proof has. See Report.Proof.
	MaxProofRanges = 16
	// Memory is what the engine needs beside the file.
	Memory = 64 << 20
	// Linger is the longest that a node puts off its boot for others.
	Linger = 3 * time.Second
	// lingerNotice is when the node says that it does.
	lingerNotice = Linger / 6
)

// ErrOtherFile ends all tries at a file, since other samples might miss the difference.
var ErrOtherFile = errors.New("the swarm's file has the same size and date as the boot server's, but other content")

// ErrNoProof means that the swarm's file cannot be shown to be the boot server's.
var ErrNoProof = errors.New("nothing in the file would show a small difference from the boot server's, and no digest or signature will check it")

// ParseServer returns HOST:PORT, given that or HOST alone.
func ParseServer(v string) (string, error) {
	host, port, err := net.SplitHostPort(v)
	if err != nil {
		host, port = strings.Trim(v, "[]"), Port
	}
	if _, err := netip.ParseAddr(host); strings.Contains(v, "/") || err != nil && (host == "" || strings.ContainsAny(host, ":, @[]")) {
		return "", fmt.Errorf("%q is not HOST or HOST:PORT", text.Line(v))
	}
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return "", fmt.Errorf("the port %q is not from 1 to 65535", port)
	}
	return net.JoinHostPort(host, port), nil
}

// A Job describes a file by what the boot server has said of it. It has no URL,
// since that may hold the node's credentials.
type Job struct {
	Server    netip.AddrPort
	Interface string // the only one to use, unless empty
	Seed      uint64 // for jitter

	Size    int64
	Date    int64   // of its last change, in seconds since 1970
	Offsets []int64 // of its samples
	Sum     []byte  // the SHA-256 of the samples, one after another
	Held    []Range // what is in memory already, in order

	// Verified means that a pin or a signature will check the file, so it needs no proof.
	Verified bool `json:",omitempty"`
	// Stay, unless zero, is how long to seed a file that is whole already, with or
	// without input. Descriptor 3 is then read-only too.
	Stay time.Duration `json:",omitempty"`
}

// A Range is the bytes from Start up to End.
type Range = assembly.Range

// A Report tells of the engine's progress.
type Report struct {
	// PieceSize comes first, and before any write. From then on, only the pieces
	// that have been reported are good.
	PieceSize int64 `json:",omitempty"`
	// Proof comes with PieceSize, unless the job is Verified. A file of this size
	// that has the same bytes in these ranges has the same content: they hold the
	// checksums of its compressed streams, and all that lies outside those. They
	// are in order, do not touch, and make up at most an eighth of the file.
	// ibboot reads them from the boot server, and compares them with ProofSum.
	Proof []Range `json:",omitempty"`
	// ProofSum is the SHA-256 of those ranges of the swarm's file, one after another.
	ProofSum []byte `json:",omitempty"`
	// Pieces are the numbers of further pieces that match their hashes.
	Pieces []int `json:",omitempty"`
	// Company means that another node has connected, beside the server.
	Company bool `json:",omitempty"`
	// Done means that the file is whole, and that its writer is closed.
	Done bool `json:",omitempty"`
	// OtherFile stands for ErrOtherFile.
	OtherFile bool `json:",omitempty"`
	// NoProof stands for ErrNoProof. It comes in place of the first report.
	NoProof bool `json:",omitempty"`
}
