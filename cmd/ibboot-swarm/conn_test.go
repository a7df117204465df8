package main

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"testing"

	protocol "github.com/anacrolix/torrent/peer_protocol"
)

func TestAPeerGetsTheFilesBytesInPlaceOfBlankChunks(t *testing.T) {
	const pieces = 8
	path, content := t.TempDir()+"/file", noise(t, pieces*minPiece, 1)
	write(t, path, content)
	file, err := os.Open(path)
	must(t, err)
	l, err := listen(t.Context(), "127.0.0.1:0", tuneSocket)
	must(t, err)
	peer, err := net.Dial("tcp", l.Addr().String())
	must(t, err)
	accepted, err := l.Accept()
	must(t, err)
	var got bytes.Buffer
	ended := make(chan error)
	go func() {
		_, err := io.Copy(&got, peer)
		ended <- err
	}()

	conn, err := new(engine).wrap(accepted.(*net.TCPConn), source{file, minPiece, func() bool { return true }})
	must(t, err)
	want, random := noise(t, handshakeSize, 2), rand.New(rand.NewPCG(1, 2))
	_, err = conn.Write(want)
	must(t, err)
	for range 200 {
		var blank []byte
		for range 1 + random.IntN(4) {
			piece, begin := random.IntN(pieces), random.IntN(minPiece)
			m := protocol.Message{Type: protocol.Have, Index: protocol.Integer(piece), Begin: protocol.Integer(begin)}
			if random.IntN(2) == 0 {
				m.Type, m.Piece = protocol.Piece, content[piece*minPiece+begin:][:random.IntN(minPiece-begin+1)]
			}
			want = append(want, m.MustMarshalBinary()...)
			m.Piece = make([]byte, len(m.Piece))
			blank = append(blank, m.MustMarshalBinary()...)
		}
		_, err = conn.Write(blank)
		must(t, err)
	}
	beyond := protocol.Message{Type: protocol.Piece, Index: pieces, Piece: []byte{0}}.MustMarshalBinary()
	if _, err := conn.Write(beyond); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a chunk past the file's end gives %v", err)
	}
	must(t, errors.Join(conn.Close(), <-ended, peer.Close(), l.Close(), file.Close()))
	if !bytes.Equal(got.Bytes(), append(want, beyond[:len(beyond)-1]...)) {
		t.Error("the peer got other bytes")
	}
}

func FuzzNextChunk(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x01\x01\x00\x00\x00\x0a\x07\x00\x00\x00\x01\x00\x00\x00\x02x"))
	f.Fuzz(func(t *testing.T, messages []byte) {
		if literal, c, err := nextChunk(messages); err == nil && (literal+c.size > len(messages) || c.size == 0 && literal < len(messages)) {
			t.Errorf("%d bytes and %+v", literal, c)
		}
	})
}
