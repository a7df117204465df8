package main

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/anacrolix/torrent/metainfo"
	protocol "github.com/anacrolix/torrent/peer_protocol"

	"github.com/ibboot/ibboot/internal/fetch/swarm"
)

// A client is a BitTorrent peer that asks for one block at a time.
type client struct {
	testing.TB
	net.Conn
}

// connect returns once the server is willing to send, or has hung up.
func (h head) connect(info []byte, id byte) (client, error) {
	conn, err := net.Dial("tcp", h.address)
	must(h, err)
	h.Cleanup(func() { must(h, conn.Close()) })
	must(h, conn.SetDeadline(time.Now().Add(time.Minute)))
	c, hash := client{h, conn}, metainfo.HashBytes(info)
	_, err = protocol.Handshake(h.Context(), conn, &hash, [20]byte{id}, protocol.PeerExtensionBits{})
	if err == nil {
		_, err = c.ask(protocol.Message{Type: protocol.Interested}, protocol.Unchoke)
	}
	return c, err
}

// ask sends a message, and returns the body of the next one of a type.
func (c client) ask(m protocol.Message, answer protocol.MessageType) ([]byte, error) {
	if _, err := c.Write(m.MustMarshalBinary()); err != nil {
		return nil, err
	}
	for {
		var length protocol.Integer
		if err := length.Read(c); err != nil {
			return nil, err
		}
		body := make([]byte, length)
		if _, err := io.ReadFull(c, body); err != nil || bytes.HasPrefix(body, []byte{byte(answer)}) {
			return body, err
		}
	}
}

func (c client) block() ([]byte, error) {
	return c.ask(protocol.Message{Type: protocol.Request, Length: standardChunk}, protocol.Piece)
}

func TestPrivateFilesAreNamedOnlyInTheLog(t *testing.T) {
	t.Parallel()
	dir, closed, outside := publicDir(t), publicDir(t)+"/secret-folder", publicDir(t)
	private := []string{dir + "/secret-1", dir + "/secret-2/secret-3", closed + "/secret-4", outside + "/secret-5"}
	for i, path := range append(private, dir+"/image") {
		write(t, path, noise(t, swarm.MinSize+i, 1))
	}
	must(t, errors.Join(os.Chmod(private[0], 0o600), os.Chmod(dir+"/secret-2", 0o750), os.Chmod(closed, 0o700), os.Chmod(private[3], 0o640),
		os.Symlink(private[3], dir+"/secret-link"), os.Symlink(outside, dir+"/secret-2/secret-link")))
	h := newHead(t, dir, closed)
	h.awaitLog("image: offering", private[0]+" is left out: not everyone may read "+private[0]+", whose mode is 0600",
		private[1]+" is left out: not everyone may read "+dir+"/secret-2,", private[2]+" is left out", "secret-link is left out")
	told := h.await("the server's log names them (5)") + h.status("-json")
	for i, path := range private {
		_, err := h.match(swarm.MinSize + i)
		if err == nil || !strings.Contains(err.Error(), "no file") {
			t.Fatalf("%s was matched: %v", path, err)
		}
		told += err.Error()
		if _, err := h.get(t.Context(), torrentPath+path+".torrent", nil); err == nil {
			t.Errorf("%s has a torrent", path)
		}
	}
	if strings.Contains(told, "secret") {
		t.Errorf("the server told the network:\n%s", told)
	}
}

func TestAFileThatBecomesPrivateIsWithdrawn(t *testing.T) {
	t.Parallel()
	for _, closed := range []string{"/folder/sub/image", "/folder/sub", ""} {
		t.Run(closed, func(t *testing.T) {
			t.Parallel()
			above, content := publicDir(t), noise(t, swarm.MinSize, 1)
			write(t, above+"/folder/sub/image", content)
			h := newHead(t, above+"/folder")
			h.awaitLog("image: offering")
			m, err := h.match(swarm.MinSize)
			must(t, err)
			peer, err := h.connect(m.Info, 1)
			must(t, err)
			if block, err := peer.block(); err != nil || !bytes.HasSuffix(block, content[:standardChunk]) {
				t.Fatalf("a peer did not get its block: %v", err)
			}

			must(t, os.Chmod(above+closed, 0o700))
			time.Sleep(recheckInterval)
			if _, err := peer.block(); err == nil {
				t.Error("the peer still gets blocks")
			}
			if _, err := h.connect(m.Info, 2); err == nil {
				t.Error("a new peer is let in")
			}
			query := url.Values{"info_hash": {metainfo.HashBytes(m.Info).AsString()}, "port": {"1"}}
			if h.ask(t.Context(), announcePath, query, new(announcement)) == nil || strings.Contains(h.status(), "image") {
				t.Errorf("it is still tracked or shown:\n%s", h.status())
			}
			h.awaitLog("image: withdrawn, since not everyone may read " + above + closed + ",")

			must(t, os.Chmod(above+closed, 0o755))
			h.await(offered)
		})
	}
}
