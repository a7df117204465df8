package ibboot

import (
	"context"
	"errors"
	"os"

	"github.com/ibboot/ibboot/internal/diag"
	"github.com/ibboot/ibboot/internal/kexec"
	"github.com/ibboot/ibboot/internal/site"
	"github.com/ibboot/ibboot/internal/trust"
)

// A Loader boots the machine that it runs on, which takes root. It remembers
// which ports have refused SMPs, so keep one Loader for all attempts. Its
// methods must not be called at the same time.
type Loader struct {
	cfg     Config
	trust   *trust.Policy
	journal *journal
	finder  *finder
	winner  *link // of the port whose kernel is loaded
}

// New returns a Loader that trusts the keys and the CA built into the running
// image, if any. It changes nothing on the machine.
func New(cfg Config) (*Loader, error) {
	policy, err := builtInTrust()
	if err != nil {
		return nil, err
	}
	if _, err := parseAddressing(cfg); err != nil {
		return nil, err
	}
	l := &Loader{cfg: cfg, trust: policy, journal: newJournal(cfg)}
	l.finder = newFinder(cfg, l.journal)
	return l, nil
}

func builtInTrust() (*trust.Policy, error) {
	settings, err := site.Load(os.DirFS("/"))
	if err != nil {
		return nil, err
	}
	return trust.New(settings)
}

// Load follows the site's config to its end, and if that is a kernel, loads it
// for Jump. It waits for an adapter, a link, a subnet manager and a lease until
// ctx ends. The error holds a [*Fault] for each port, the one that got furthest
// first; errors.As finds that one.
func (l *Loader) Load(ctx context.Context) (*Result, error) {
	if err := l.release(); err != nil {
		return nil, err
	}
	return l.load(ctx)
}

// Jump starts the kernel that Load has loaded. It returns only if that fails,
// with a [*Fault].
func (l *Loader) Jump() error {
	if l.winner == nil {
		return errors.New("no kernel is loaded")
	}
	return l.winner.log.fault(diag.Failure(kexec.Jump()))
}

// Close undoes the Loader's set-up, but for the modules that it loaded. There
// is no need to call it before Jump.
func (l *Loader) Close() error { return errors.Join(l.release(), l.finder.close()) }

func (l *Loader) release() error {
	winner := l.winner
	if l.winner = nil; winner == nil {
		return nil
	}
	return winner.close()
}
