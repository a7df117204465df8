package assembly

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func hashed(context.Context, *Origin) (Hashes, error) { return Hashes{SHA256: sha256.New()}, nil }

// fill receives every missing piece, the last first.
func fill(t *testing.T, f *File, content []byte, from *Origin) {
	var claimed []*Piece
	for p := f.Claim(Anywhere); p != nil; p = f.Claim(Anywhere) {
		claimed = append(claimed, p)
	}
	for _, p := range slices.Backward(claimed) {
		must(t, f.Receive(p, bytes.NewReader(content[p.Missing().Start:]), int64(len(content)), from))
		f.Release(p)
	}
}

func expect(t *testing.T, f *File, content []byte) {
	t.Helper()
	file, sums, err := f.Finish()
	must(t, err)
	got, err := io.ReadAll(file.Reader())
	must(t, errors.Join(err, file.Close()))
	if want := sha256.Sum256(content); !bytes.Equal(got, content) || !bytes.Equal(sums.SHA256.Sum(nil), want[:]) {
		t.Fatalf("the %d bytes, or their digest, are not those of the %d given", len(got), len(content))
	}
}

func TestAnyOrderOfPiecesAndLoansGivesTheFile(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		content := make([]byte, 1+random.IntN(100000))
		for i := range content {
			content[i] = byte(random.Uint32())
		}
		size, server, swarm, mirror := int64(len(content)), &Origin{Source: "server"}, &Origin{Source: "swarm"}, &Origin{Source: "mirror"}
		f := New(Config{Admit: hashed})
		must(t, f.Begin(t.Context(), size, server))
		f.Split(1+random.Int64N(8), 512)
		p := f.Claim(0)
		cutAt := random.Int64N(p.Missing().End)
		if err := f.Receive(p, bytes.NewReader(content[:cutAt]), size, server); !errors.Is(err, io.EOF) || f.Whole() {
			t.Fatalf("a cut answer gave %v", err)
		}
		f.Release(p)

		loan, err := f.Lend()
		must(t, err)
		if cutAt > 0 && !slices.Equal(loan.Held, []Range{{0, cutAt}}) {
			t.Fatalf("after %d bytes, the loan holds %v", cutAt, loan.Held)
		}
		memory, verdict := loan.Reclaim(t.Context())
		if memory == nil {
			t.Fatal(verdict)
		}
		clear(memory) // only the good range may be kept
		good := Range{random.Int64N(size), size}
		copy(memory[good.Start:], content[good.Start:])
		loan.Return([]Range{good}, swarm)
		if held := f.Progress().Held; held != size-good.Start {
			t.Fatalf("it holds %d bytes of %v", held, good)
		}
		fill(t, f, content, mirror)
		if got := f.Origins(); good.Start > 0 && !slices.Equal(got, []*Origin{server, swarm, mirror}) {
			t.Fatalf("the origins are %v", got)
		}
		expect(t, f, content)
	}
}

func TestBeginningAgainForgetsTheOldVersion(t *testing.T) {
	f, old, current := New(Config{Admit: hashed}), &Origin{}, &Origin{}
	must(t, f.Begin(t.Context(), 3, old))
	fill(t, f, []byte("old"), old)
	must(t, f.Begin(t.Context(), -1, current))
	_, err := io.WriteString(f, "current")
	must(t, err)
	if have := f.Progress(); have.Held != 7 || have.Received != 10 || !slices.Equal(f.Origins(), []*Origin{current}) {
		t.Errorf("it has %+v, from %v", have, f.Origins())
	}
	expect(t, f, []byte("current"))
}

func TestAFileWithAGapIsNeverFinished(t *testing.T) {
	f := New(Config{})
	must(t, f.Begin(t.Context(), 3, &Origin{}))
	if file, _, err := f.Finish(); file != nil || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
}
