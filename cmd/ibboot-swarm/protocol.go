package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/anacrolix/torrent/bencode"

	"github.com/ibboot/ibboot/internal/fetch/swarm"
	"github.com/ibboot/ibboot/internal/text"
)

// The server answers these by HTTP. The first three answer in bencode.
const (
	matchPath      = "/match"    // ?size=&date=&at=&at=... gives a match
	announcePath   = "/announce" // is the tracker of BEP 3, 7 and 23
	listedPath     = "/listed"   // ?info_hash=&ip= succeeds if that address is one of the peers
	torrentPath    = "/torrent"  // followed by a file's path and ".torrent"
	statusPath     = "/"
	statusJSONPath = "/status.json"
)

const (
	requestTimeout = 5 * time.Second
	maxAnswer      = 8 << 20
)

// A match is the one file that has a size and a date.
type match struct {
	Info  []byte `bencode:"info"`  // its torrent's info dictionary
	Sum   []byte `bencode:"sum"`   // the SHA-256 of the samples that were asked for
	Chunk int    `bencode:"chunk"` // standardChunk if other clients are among its peers, or else ownChunk

	Version int        `bencode:"version"`
	Proof   *fileProof `bencode:"proof,omitempty"` // is left out while it is being worked out
}

// matchVersion is 0 in the answers of a server that knows no proofs.
const matchVersion = 1

// A fileProof is what swarm.Report calls Proof and ProofSum.
type fileProof struct {
	Ranges []swarm.Range `bencode:"ranges"` // none if the file has no proof
	Sum    []byte        `bencode:"sum"`
}

// An announcement is the tracker's answer.
type announcement struct {
	Interval    int    `bencode:"interval"`
	MinInterval int    `bencode:"min interval"`
	Complete    int    `bencode:"complete"`
	Incomplete  int    `bencode:"incomplete"`
	Peers       []byte `bencode:"peers"`
	Peers6      []byte `bencode:"peers6,omitempty"`
}

// A refusal is the answer to any request that fails.
type refusal struct {
	Reason string `bencode:"failure reason"`
}

func (a *announcement) add(peer netip.AddrPort) {
	list := &a.Peers6
	if peer.Addr().Is4() {
		list = &a.Peers
	}
	*list = append(append(*list, peer.Addr().AsSlice()...), byte(peer.Port()>>8), byte(peer.Port()))
}

func (a *announcement) peers() (peers []netip.AddrPort) {
	for size, list := range map[int][]byte{4: a.Peers, 16: a.Peers6} {
		for entry := range slices.Chunk(list, size+2) {
			if len(entry) == size+2 {
				addr, _ := netip.AddrFromSlice(entry[:size])
				peers = append(peers, netip.AddrPortFrom(addr, uint16(entry[size])<<8|uint16(entry[size+1])))
			}
		}
	}
	return peers
}

// A serverClient asks one swarm server. It follows no redirect and uses no proxy.
type serverClient struct {
	address   string
	transport *http.Transport
}

func (c serverClient) get(ctx context.Context, path string, query url.Values) (_ []byte, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, requestTimeout, fmt.Errorf("no answer in %v", requestTimeout))
	defer cancel()
	defer func() {
		if err != nil {
			err = fmt.Errorf("the server %s: %w", c.address, err)
		}
	}()
	u := url.URL{Scheme: "http", Host: c.address, Path: path, RawQuery: query.Encode()}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return nil, err
	}
	r, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, maxAnswer))
	if err = errors.Join(err, r.Body.Close()); err == nil && r.StatusCode != http.StatusOK {
		err = fmt.Errorf("it answers %s, so it is not ibboot-swarm, or is of an older release", text.Brief(r.Status))
	}
	return body, err
}

// ask decodes the server's answer into answer.
func (c serverClient) ask(ctx context.Context, path string, query url.Values, answer any) error {
	body, err := c.get(ctx, path, query)
	if err != nil {
		return err
	}
	if err := decodeAnswer(body, answer); err != nil {
		return fmt.Errorf("the server %s: %w", c.address, err)
	}
	return nil
}

var errForeignAnswer = errors.New("its answer is not that of ibboot-swarm")

func decodeAnswer(body []byte, answer any) error {
	var refused refusal
	if err := errors.Join(unmarshal(body, &refused), unmarshal(body, answer)); err != nil {
		return errForeignAnswer
	}
	if refused.Reason != "" {
		return errors.New(refused.Reason)
	}
	return nil
}

// unmarshal is bencode.Unmarshal, which would allocate whatever a length claims.
func unmarshal(body []byte, v any) error {
	decoder := bencode.NewDecoder(bytes.NewReader(body))
	decoder.MaxStrLen = int64(len(body)) + 1
	return decoder.Decode(v)
}
