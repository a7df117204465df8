package swarm

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"slices"

	"github.com/ibboot/ibboot/internal/fetch/assembly"
	"github.com/ibboot/ibboot/internal/linux/writers"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/retry"
)

// Name is the Source in the origins of the swarm's ranges.
const Name = "swarm"

// A Source completes a file that the boot server has begun, and then seeds it.
type Source struct {
	Start Starter
	// Matched is called when the engine has found the file, and begins to fill it.
	Matched func(Engine)
	// Server looks up the swarm server.
	Server    func(ctx context.Context) (netip.AddrPort, error)
	Interface string
	Seed      retry.Seed
	// Verified reports whether a digest or a signature will check the file.
	Verified func() bool
	// Read copies a range of the version that has begun from the boot server.
	Read func(ctx context.Context, r Range, to io.Writer) error

	// Seeds is given the engine of a whole file. If that file's memory goes first,
	// the engine leaves then, within Boot.
	Seeds *Seeds
	Boot  context.Context
	Log   report.Logger
}

// Fill has the engine fill what is missing. After an error, the file is left
// with whatever is certain, for another source to go on from.
func (s *Source) Fill(ctx context.Context, file *assembly.File) error {
	job, samples, err := s.describe(ctx, file)
	if err != nil {
		return err
	}
	loan, err := file.Lend()
	if err != nil {
		return err
	}
	job.Held = loan.Held
	engine, err := s.Start(job, loan.Draft, file.Count)
	if err != nil {
		loan.Cancel()
		return retry.Permanent(err)
	}
	first, failure := engine.Started(ctx)
	if s.Matched(engine); failure == nil && !job.Verified {
		failure = s.prove(ctx, first, job.Size)
	}
	proven := failure == nil
	if proven {
		failure = engine.Wait(ctx)
	}
	content, err := reclaim(context.WithoutCancel(ctx), loan, engine, failure == nil)
	good, started := engine.Good()
	if !proven { // its own pieces may be another file's
		good = first.ranges(job.Size)
	}
	if err == nil && !hasSamples(content, good, job.Offsets, samples) {
		err = ErrOtherFile
	}
	if err != nil {
		return retry.Permanent(errors.Join(err, engine.Stop(), file.Discard()))
	}
	if !started {
		loan.Cancel()
		return failure
	}
	loan.Return(good, &assembly.Origin{Source: Name})
	if failure != nil {
		return failure
	}
	if !file.Whole() {
		return retry.Permanent(errors.Join(fmt.Errorf("%s left gaps in the file", Program), engine.Stop()))
	}
	s.Seeds.add(engine)
	loan.Draft.OnRelease(func() { s.Seeds.leave(s.Boot, s.Log, func(e Engine) bool { return e == engine }) })
	return nil
}

// describe returns the engine's job, and the samples that it names.
func (s *Source) describe(ctx context.Context, file *assembly.File) (job Job, _ []byte, err error) {
	have := file.Progress()
	if err := payload.CheckMemory("sharing the file", file.MemoryNeeded()+Memory); err != nil {
		return job, nil, err
	}
	date, err := http.ParseTime(file.First().Version.Modified)
	if err != nil {
		return job, nil, retry.Permanent(err)
	}
	job = Job{
		Interface: s.Interface, Seed: uint64(s.Seed), Verified: s.Verified(),
		Size: have.Size, Date: date.Unix(), Offsets: sampleOffsets(s.Seed, have.Size),
	}
	if job.Server, err = s.Server(ctx); err != nil {
		return job, nil, err
	}
	var samples bytes.Buffer
	for _, offset := range job.Offsets {
		if err := s.Read(ctx, Range{Start: offset, End: offset + SampleSize}, &samples); err != nil {
			return job, nil, fmt.Errorf("asking the boot server for a sample: %w", err)
		}
	}
	sum := sha256.Sum256(samples.Bytes())
	job.Sum = sum[:]
	return job, samples.Bytes(), nil
}

// sampleOffsets picks a file's start, its end, and a random place in each of
// several equal stretches between.
func sampleOffsets(seed retry.Seed, size int64) []int64 {
	last, random := size-SampleSize, seed.Rand()
	offsets, stretch := []int64{0, last}, last/(Samples-2)
	for i := range int64(Samples - 2) {
		offsets = append(offsets, i*stretch+random.Int64N(stretch))
	}
	return offsets
}

// prove returns nil once the swarm's file is known for the boot server's. The
// engine is already at work meanwhile.
func (s *Source) prove(ctx context.Context, first Report, size int64) error {
	if len(first.Proof) == 0 || len(first.Proof) > MaxProofRanges {
		return retry.Permanent(ErrNoProof)
	}
	sum, at := sha256.New(), int64(0)
	for _, r := range first.Proof {
		if r.Start < at || r.End <= r.Start || r.End > size {
			return retry.Permanentf("%s names bytes %d to %d as a proof", Program, r.Start, r.End)
		}
		if err := s.Read(ctx, r, sum); err != nil {
			return fmt.Errorf("asking the boot server for a checksum: %w", err)
		}
		at = r.End
	}
	if !bytes.Equal(sum.Sum(nil), first.ProofSum) {
		return retry.Permanent(ErrOtherFile)
	}
	return nil
}

// reclaim makes sure that the engine can write no more, and returns the file's
// bytes. A seeding engine is left to run if that can be shown.
func reclaim(ctx context.Context, loan *assembly.Loan, engine Engine, seeding bool) (content []byte, err error) {
	if seeding {
		if content, err = loan.Reclaim(ctx); content == nil || err == nil {
			return content, err
		}
	}
	if err := engine.Stop(); err != nil {
		return nil, err
	}
	// Where the kernel will not say, the engine's end has to do.
	if content, err = loan.Reclaim(ctx); content == nil || errors.Is(err, writers.ErrOpen) {
		return nil, fmt.Errorf("taking back the file's memory: %w", err)
	}
	return content, nil
}

// hasSamples reports whether the good ranges of content agree with the samples.
func hasSamples(content []byte, good []Range, offsets []int64, samples []byte) bool {
	for i, offset := range offsets {
		end := offset + SampleSize
		arrived := slices.ContainsFunc(good, func(r Range) bool { return r.Start <= offset && end <= r.End })
		if arrived && !bytes.Equal(content[offset:end], samples[i*SampleSize:][:SampleSize]) {
			return false
		}
	}
	return true
}
