package swarm

import (
	"context"
	"crypto/sha256"
	"errors"
	"os"

	"github.com/ibboot/ibboot/internal/retry"
)

// Stay has the engine at program seed a whole file for job.Stay, or until the file
// is removed. It returns once the engine has found the file in the swarm, and
// leaves it running. Of job it needs Server, Seed, Size and Date too.
func Stay(ctx context.Context, program string, job Job, file *os.File) error {
	// Every piece is checked against the swarm's hashes, which is proof enough.
	job.Held, job.Verified, job.Offsets = []Range{{End: job.Size}}, true, sampleOffsets(retry.Seed(job.Seed), job.Size)
	samples, sample := sha256.New(), make([]byte, SampleSize)
	for _, offset := range job.Offsets {
		if _, err := file.ReadAt(sample, offset); err != nil {
			return err
		}
		samples.Write(sample)
	}
	job.Sum = samples.Sum(nil)
	engine, err := start(program, job, file, file, func(int) {})
	if err != nil {
		return err
	}
	if err := engine.Wait(ctx); err != nil {
		return errors.Join(err, engine.Stop())
	}
	return engine.closeInput()
}
