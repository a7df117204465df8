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

// A source is a config's text, and its name for messages.
type source struct{ name, text string }

// find returns the first config that the server has.
func (l *session) find(ctx context.Context, from start) (source, error) {
	if from.file != nil {
		return read(from.file, from.url)
	}
	var names []string
	if from.name != "" {
		names = append(names, from.name)
	}
	for _, name := range l.id.names(l.folder.Scheme == "tftp") {
		names = append(names, configFolder+name)
	}
	for _, name := range names {
		s, err := l.get(ctx, name)
		if errors.Is(err, fetch.ErrNotFound) {
			continue
		}
		// A server that is failing must not send the node on to "default",
		// which may well install it afresh.
		if err == nil {
			l.Logf("pxelinux config %s", s.name)
		}
		return s, err
	}
	tried := strings.ReplaceAll(strings.Join(names, ", "), ", "+configFolder, ", ")
	return source{}, fmt.Errorf("%w under %s: tried %s", ErrNoConfig, fetch.Redact(l.folder), text.Escape(tried))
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
	if n.GUID != 0 && guess {
		guid := hyphens(binary.BigEndian.AppendUint64(nil, n.GUID))
		// Cobbler puts 01 before whatever it holds, which is the client id.
		names = append(names, "20-"+guid, "01-ff-00-00-00-00-00-02-00-00-02-c9-00-"+guid)
	}
	if addr := n.Address.Addr(); addr.Is4() {
		for digits := fmt.Sprintf("%X", addr.AsSlice()); digits != ""; digits = digits[:len(digits)-1] {
			names = append(names, digits)
		}
	}
	return append(names, "default")
}

func (n identity) uuid() string {
	u := n.UUID
	return fmt.Sprintf("%x-%x-%x-%x-%x", u[:4], u[4:6], u[6:8], u[8:10], u[10:])
}

func hyphens(b []byte) string { return strings.ReplaceAll(fmt.Sprintf("% x", b), " ", "-") }

// get fetches a config by the name that another config, or DHCP, gave it.
func (l *session) get(ctx context.Context, name string) (_ source, err error) {
	u, err := l.locate(name)
	if err != nil {
		return source{}, err
	}
	f, err := l.Host.Fetch(ctx, env.Request{URL: u, Request: fetch.Request{Config: true}})
	if err != nil {
		return source{}, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	return read(f, u)
}

func read(f *payload.File, u *url.URL) (source, error) {
	name := fetch.Redact(u)
	// Its kernel and initrd lines would parse, and boot without their arguments.
	if sniff.Identify(f, f.Size()) == sniff.IPXEScript {
		return source{}, &env.Error{File: name, Err: errors.New("this is an iPXE script, not a pxelinux config")}
	}
	text, err := env.ReadConfig(name, f)
	return source{name, text}, err
}
