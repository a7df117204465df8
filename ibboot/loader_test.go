package ibboot

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibboot/ibboot/internal/image"
)

func TestNewRefusesABadConfig(t *testing.T) {
	for want, cfg := range map[string]Config{"statik": {Handoff: "statik"}, "melanox": {ClientID: "melanox"}, "192.0.2": {IP: "192.0.2"}} {
		if _, err := New(cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gives %v", cfg, err)
		}
	}
	if _, err := New(Config{Handoff: "Static", ClientID: "GUID", IP: "DHCP6"}); err != nil {
		t.Error(err)
	}
}

func TestALockedImageTakesOnlyItsOwnAppend(t *testing.T) {
	locked := image.Config{
		Keys:     []string{"RWQf6LRCGA9i53mlYecO4IzT51TGPpvWucNSCh1CBM0QTaLn73Y7GFO3"},
		Defaults: []string{"append=first", `Append= "quiet  lockdown=integrity"`},
	}
	const own = "quiet lockdown=integrity"
	for _, given := range []string{own, ""} {
		if l, err := newLoader(Config{Append: given}, locked); err != nil || l.cfg.Append != own {
			t.Errorf("%q gives %+v, %v", given, l, err)
		}
	}
	for _, given := range []string{"init=/bin/sh", "first", own + " rd.break"} {
		_, err := newLoader(Config{Append: given}, locked)
		if fault, ok := errors.AsType[*Fault](err); !ok || fault.Code != "bad-signature" {
			t.Errorf("%q gives %v", given, err)
		}
	}
	if l, err := newLoader(Config{Append: "rd.break"}, image.Config{Defaults: locked.Defaults}); err != nil || l.cfg.Append != "rd.break" {
		t.Errorf("without keys: %+v, %v", l, err)
	}
}

func TestLoadWaitsForAnAdapter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var events []Event
		l, err := New(Config{Ports: []string{"absent0"}, DryRun: true, Events: func(e Event) { events = append(events, e) }})
		if err != nil {
			t.Fatal(err)
		}
		began := time.Now()
		_, err = l.Load(t.Context())
		if fault, ok := errors.AsType[*Fault](err); !ok || fault.Code != "no-adapter" || time.Since(began).Round(10*time.Second) != dryRunTimeout {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
		if len(events) == 0 || events[0].Stage != StageAdapter || !strings.HasPrefix(events[0].String(), "no-adapter: no port matches absent0") {
			t.Errorf("the events are %+v", events)
		}

		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
		defer cancel()
		if _, err := l.Load(ctx); err == nil || ctx.Err() == nil {
			t.Errorf("with a deadline, it stops early with %v", err)
		}
		if l.Jump() == nil || l.Close() != nil {
			t.Error("it jumps with no kernel, or fails to close")
		}
	})
}
