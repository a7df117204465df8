package pxelinux

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
)

const configFolder = "pxelinux.cfg/"

// A source is a config's text. Its place is the file as a whole.
type source struct {
	place
	text string
}

// find returns the first config that the server has.
func (s *session) find(ctx context.Context, from start) (source, error) {
	if from.file != nil {
		return read(from.file, from.url)
	}
	var names []string
	if from.name != "" {
		names = append(names, from.name)
	}
	perNode := s.id.names(s.folder.Scheme == "tftp")
	if from.ownOnly { // the last are for ever larger networks, and then for all
		perNode = perNode[:len(perNode)-max(len(env.HexNames(s.id.Address.Addr())), 1)]
	}
	if from.byGUID {
		perNode = s.id.guidNames()
	}
	for _, name := range perNode {
		names = append(names, configFolder+name)
	}
	for _, name := range names {
		file, err := s.get(ctx, name)
		if s.Absent(err) {
			continue
		} else if err != nil {
			// A server that is failing must not send the node on to "default",
			// which may well install it afresh.
			return source{}, env.SearchError("a pxelinux config", err)
		}
		s.Log.Printf("pxelinux config %s", file.file)
		return file, nil
	}
	tried := strings.ReplaceAll(strings.Join(names, ", "), ", "+configFolder, ", ")
	return source{}, fmt.Errorf("%w under %s: tried %s", ErrNoConfig, fetch.Redact(s.folder), text.Escape(tried))
}

// names lists the node's config files in PXELINUX's order. Names made from the
// GUID are guesses, which an HTTP server might enrol as new nodes.
func (n identity) names(guess bool) []string {
	var names []string
	if n.UUID != [16]byte{} {
		names = append(names, n.uuid())
	}
	if len(n.MAC) > 0 {
		names = append(names, "01-"+hyphens(n.MAC))
		if n.GUID != 0 {
			names = append(names, "20-"+hyphens(n.MAC))
		}
	}
	if guess {
		names = append(names, n.guidNames()...)
	}
	return append(append(names, env.HexNames(n.Address.Addr())...), "default")
}

func (n identity) guidNames() []string {
	if n.GUID == 0 {
		return nil
	}
	guid := hyphens(binary.BigEndian.AppendUint64(nil, n.GUID))
	// Cobbler puts 01 before whatever it holds, which is the client id.
	return []string{"20-" + guid, "01-ff-00-00-00-00-00-02-00-00-02-c9-00-" + guid}
}

func (n identity) uuid() string {
	u := n.UUID
	return fmt.Sprintf("%x-%x-%x-%x-%x", u[:4], u[4:6], u[6:8], u[8:10], u[10:])
}

func hyphens(b []byte) string { return strings.ReplaceAll(fmt.Sprintf("% x", b), " ", "-") }

// get fetches a config by the name that another config, or DHCP, gave it.
func (s *session) get(ctx context.Context, name string) (_ source, err error) {
	u, err := s.locate(name)
	if err != nil {
		return source{}, err
	}
	f, err := s.Host.Fetch(ctx, env.Request{URL: u, Request: fetch.Request{Config: true}})
	if err != nil {
		return source{}, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	return read(f, u)
}

func read(f *payload.File, u *url.URL) (source, error) {
	name := fetch.Redact(u)
	// Its kernel and initrd lines would parse, and boot without their arguments.
	if f.Kind() == sniff.IPXEScript {
		return source{}, &env.Error{File: name, Err: errors.New("this is an iPXE script, not a pxelinux config")}
	}
	text, err := env.ReadConfig(name, f)
	return source{place{file: name}, text}, err
}
