package pxelinux

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/script/env"
)

const broken = "label new\nkernel absent\n"

var fallbacks = []example{
	{"ONERROR", "default new\nonerror b\n" + broken + two, bootsB + " new"},
	{"ONERROR after an initrd", "default new x\nonerror b y\nlabel new\ninitrd down\n" + two, bootsB + " new x"},
	{"ONERROR after text as the kernel", "default more\nonerror b\n" + two, bootsB + " more"},
	{"ONERROR that is a file", "default new\nonerror k ro\nipappend 2\n" + broken, "k | ro " + bootif + " new"},
	{"ONERROR after a module's choice", "default ifcpu64 new\nonerror b\n" + broken + two, bootsB + " ifcpu64 new"},
	{"MENU ONERROR", timed + "menu onerror b y\nonerror a\n" + broken + two, bootsB + " y"},
	{"the prompt's ONTIMEOUT after a failure", "default new\ntimeout 5\nontimeout b\n" + broken + two, bootsB},
}

func TestFailuresThatNoFallbackFollows(t *testing.T) {
	const both = "timeout 5\nontimeout wipe\nmenu onerror wipe\n" + wipe
	for _, c := range []struct {
		config string
		want   error
	}{
		{"default forged\n" + both, errForged},
		{"default k initrd=forged\n" + both, errForged},
		{"default ifcpu64 forged\n" + both, errForged},
		{"default pxechn forged\n" + both, errForged},
		{timed + "menu onerror wipe\nlabel forged\n" + wipe, errForged},
		{"default new\nonerror forged\ntimeout 5\nontimeout wipe\n" + broken + wipe, errForged},
		{"default hdt.c32\n" + both, errors.ErrUnsupported},
		{"default localboot\n" + both, env.ErrLocalDisk},
		{"default config absent\n" + both, fetch.ErrNotFound},
		{timed + "onerror wipe\n" + broken + wipe, fetch.ErrNotFound},
		{"default new\nontimeout wipe\n" + broken + wipe, fetch.ErrNotFound},
	} {
		if got, err := bootConfig(t, c.config); got != "" || !errors.Is(err, c.want) {
			t.Errorf("%q: got %q, %v; want %v", c.config, got, err, c.want)
		}
	}
}

func TestNoFallbackFollowsAProgramThatPXELINUXWouldStart(t *testing.T) {
	s := serve("default memtest\nonerror wipe\n"+wipe, "memtest", strings.Repeat("\x00", 510)+"\x55\xaa")
	if got, err := s.boot(t, start{}); err == nil || strings.Contains(got, "wipe") {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAFailedFallbackNamesBothCauses(t *testing.T) {
	_, err := bootConfig(t, "default new\nonerror down\n"+broken)
	if !errors.Is(err, errDown) || !strings.Contains(err.Error(), "(after "+root+"absent: not found)") {
		t.Errorf("got %v", err)
	}
}

func TestAFallbackThatLeadsBackIsPaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serve("default new\nonerror config pxelinux.cfg/default\n" + broken)
		s.wait = true
		began := time.Now()
		_, err := s.boot(t, start{name: defaultFile})
		if took := time.Since(began); err == nil || took < time.Duration(len(s.asked))*time.Second {
			t.Errorf("%d requests in %v, then %v", len(s.asked), took, err)
		}
	})
}
