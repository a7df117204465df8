package connectx

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/ibboot/ibboot/lab/fabric/ibswitch"
)

// Options choose the kind of card. The zero value is a healthy ConnectX-5 at
// 100 Gb/s with enhanced IPoIB.
type Options struct {
	// VF makes it a virtual function, which may not send SMPs.
	VF bool
	// PlainIPoIB withholds enhanced IPoIB, so that ib_ipoib drives its own
	// queue pairs. Connected mode is then offered, but carries nothing.
	PlainIPoIB bool
	// Width and Speed are the link's rate; the default is 4x EDR. HDR100 is
	// Width2x and HDR. The card supports no higher speed than this one.
	Width ibswitch.Width
	Speed ibswitch.Speed
	// Training is how long a link takes to come up, each time.
	Training time.Duration
	// Startup is how long each function keeps the driver's probe waiting. The time
	// counts from when the driver takes the function, and nothing shows it before.
	Startup time.Duration
	// Stuck is a port, counted from 1, whose firmware never finishes starting.
	Stuck int
	// Hangs is a port whose firmware seems ready, but whose Startup never ends.
	Hangs int
	// Refuse names a command that the firmware refuses, such as "INIT_HCA".
	Refuse string
	// ActiveDuring names a command. The first link trains when the driver gives
	// it, and the command ends once a subnet manager has made the port Active.
	ActiveDuring string
	// TrapWithoutMask leaves the capability mask zero in the trap for a changed
	// node description, as the qib driver does.
	TrapWithoutMask bool
}

// Rate returns Width and Speed, or their defaults.
func (o Options) Rate() (ibswitch.Width, ibswitch.Speed) {
	return cmp.Or(o.Width, ibswitch.Width4x), cmp.Or(o.Speed, ibswitch.EDR)
}

// Config holds what a card is made from.
type Config struct {
	Options
	Layouts *Layouts
	// GUID is the system image's. Port N is a node of its own, with GUID+N.
	GUID uint64
	// Slots holds one transport for each port, since each is a PCI function.
	Slots []Transport
	// Cable leads to an adapter of ibswitch.
	Cable io.ReadWriteCloser
}

// A Card is one adapter, with a PCI function for each port.
type Card struct {
	config    Config
	started   time.Time
	functions []*function
	outbox    chan []byte // frames for the cable

	// mu guards all state of the card and its functions. QEMU's processor
	// stands still during an access, so nothing that holds mu may wait.
	mu      sync.Mutex
	log     []string
	failure error // a mistake of the model, not of the guest
}

// A function is one PCI function: a port and the firmware that serves it.
type function struct {
	*Card
	number    byte // the card's port, counted from 1
	transport Transport
	pci       pci
	gateway   map[gatewayWord]uint32
	registers registers
	firmware
	port port

	taken    time.Time // when a driver turned bus mastering on; zero while that is off
	held     []int     // the command slots that wait for Options.ActiveDuring
	released bool      // they wait no longer
}

// New returns a card that has just been powered on.
func New(config Config) *Card {
	const outboxFrames = 4096
	c := &Card{config: config, started: time.Now(), outbox: make(chan []byte, outboxFrames)}
	for i, slot := range config.Slots {
		f := &function{Card: c, number: byte(i + 1), transport: slot}
		f.Reset()
		c.functions = append(c.functions, f)
	}
	return c
}

// Run serves the guest until it exits, and then closes the cable. It returns
// the failures of the transports and of the model. The guest's own mistakes
// only go to the Log.
func (c *Card) Run() error {
	var slots, workers sync.WaitGroup
	errs := make([]error, len(c.functions))
	for i, f := range c.functions {
		slots.Go(func() { errs[i] = f.transport.Serve(f) })
	}
	done := make(chan struct{})
	workers.Go(c.readCable)
	workers.Go(func() { c.writeCable(done) })
	workers.Go(func() { c.runTimer(done) })
	slots.Wait()
	close(done)
	errs = append(errs, c.config.Cable.Close())
	workers.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	return errors.Join(append(errs, c.failure)...)
}

// runTimer does the work that no doorbell announces.
func (c *Card) runTimer(done <-chan struct{}) {
	ticker := time.NewTicker(20 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-done:
			return
		case <-ticker.C:
			c.mu.Lock()
			for _, f := range c.functions {
				f.pollLink()
				f.releaseSlots()
				f.flushQueues()
			}
			c.mu.Unlock()
		}
	}
}

// Crash stops the firmware with an internal error. The driver's health check
// notices within seconds, and resets it.
func (c *Card) Crash() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range c.functions {
		if f.enabled { // no driver would reset another
			f.logf("the firmware crashes")
			f.crashed = true
		}
	}
}

// Log returns the card's notable events, such as refused commands.
func (c *Card) Log() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.log[:len(c.log):len(c.log)]
}

func (f *function) logf(format string, args ...any) {
	const most = 200
	if len(f.log) < most {
		f.log = append(f.log, fmt.Sprintf("%s port %d: %s", time.Now().Format("04:05.00"), f.number, fmt.Sprintf(format, args...)))
	}
}

// abandon logs why an operation was given up, if it was. A kernel turns bus
// mastering off before kexec, so that cause is no news.
func (f *function) abandon(operation string, err error) {
	if err != nil && !errors.Is(err, errNotMaster) {
		f.logf("%s: %v", operation, err)
	}
}

// fail keeps the model's first mistake for Run.
func (c *Card) fail(err error) {
	if c.failure == nil {
		c.failure = err
	}
}

func (f *function) guid() uint64 { return f.config.GUID + uint64(f.number) }

func bit(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}
