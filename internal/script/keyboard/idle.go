package keyboard

import (
	"time"

	"github.com/ibboot/ibboot/internal/report"
)

// idleLimit is how long a wait with no timeout may go without a key before it is
// taken that nobody is there.
const idleLimit = 15 * time.Second

var errIdle = report.NewFault(report.BadScript, "waiting for a key: the config's menu or prompt has no timeout",
	"answer it on the console, or give it a timeout on the server")

// reportIfIdle reports a wait that lasts beyond idleLimit, until stop is called.
// Otherwise a whole room could wait for keys, and ibboot nodes would show nothing.
func (k *Keyboard) reportIfIdle() (stop func()) {
	if k.env.Waiting == nil || k.ConfigReportsWaits {
		return func() {}
	}
	done := make(chan func(), 1)
	timer := time.AfterFunc(idleLimit, func() { done <- k.env.Waiting(errIdle) })
	return func() {
		if !timer.Stop() {
			(<-done)()
		}
	}
}
