package main

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAQuietEngineIsNotNudged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var a activity
		conn := &peerConn{activity: &a, greeted: handshakeSize} // with no socket, since nothing may be sent
		nudge := func(want time.Duration) {
			t.Helper()
			start := time.Now()
			if _, err := conn.Write(make([]byte, 4)); err != nil || time.Since(start) != want {
				t.Errorf("the writer was held for %v, want %v: %v", time.Since(start), want, err)
			}
		}
		nudge(maxHold)
		time.AfterFunc(time.Second, a.note)
		nudge(time.Second)
		time.Sleep(quietTime)
		nudge(0)
		time.Sleep(nudgeInterval)
		nudge(maxHold)
	})
}
