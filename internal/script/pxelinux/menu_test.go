package pxelinux

import (
	"fmt"
	"strings"
	"testing"
)

const (
	timed   = "default menu.c32\ntimeout 5\n"
	untimed = "default menu.c32\n"
	withUI  = "ui menu.c32\ntimeout 5\n"
	wipe    = "label wipe\nkernel wipe\n"
	tools   = "menu begin tools\n" + included + wipe + "menu default\nmenu end\n"
)

var menus = []example{
	{"a hidden first label", timed + wipe + "menu hide\n" + two, bootsA},
	{"MENU DEFAULT on a hidden label", timed + two + wipe + "menu hide\nmenu default\n", bootsA},
	{"MENU DEFAULT on a disabled label", timed + two + wipe + "menu disable\nmenu default\n", bootsA},
	{"MENU DEFAULT on MENU QUIT", timed + two + "label q\nmenu quit\nmenu default\n", bootsA},
	{"the last MENU DEFAULT", timed + wipe + "menu default\n" + two + "menu default\n", bootsB},
	{"a submenu's default", timed + two + tools, bootsA},
	{"an included menu's default", timed + two + "menu include more title\nmenu begin\n" + wipe + "menu default\n", bootsA},
	{"a submenu's ONTIMEOUT", timed + two + "menu begin\nontimeout wipe\n" + wipe + "menu end\n", bootsA},
	{"MENU START", timed + wipe + "menu begin\nmenu start\n" + two + "menu default\nmenu end\n", bootsB},
	{"an inherited ONTIMEOUT", timed + "ontimeout b\n" + two + "menu begin\nmenu start\n" + wipe + "menu end\n", bootsB},
	{"a TIMEOUT too late to inherit", untimed + "menu begin\nmenu start\nontimeout wipe\n" + two + "menu default\n" + wipe + "menu end\ntimeout 5\n", bootsB},
	{"DEFAULT over MENU DEFAULT with UI", withUI + "default b\nlabel disk\nmenu default\nlocalboot 0\n" + two, bootsB},
	{"DEFAULT in a submenu with UI", withUI + "default c\n" + two + tools, "kc |"},
	{"a hidden DEFAULT with UI", withUI + "default wipe\n" + two + wipe + "menu hide\n", bootsA},
	{"DEFAULT in another case with UI", withUI + "default WIPE\n" + two + wipe, bootsA},
	{"gfxboot", "ui gfxboot.c32 logo\ndefault b\n" + two, bootsB},
	{"ONTIMEOUT over MENU DEFAULT", withUI + "ontimeout a late\n" + two + "menu default\n", bootsA + " late"},
	{"ONTIMEOUT that is hidden", timed + "ontimeout b\n" + two + "menu hide\n", bootsB},
	{"ONTIMEOUT that is a file", timed + "append ro\nontimeout k initrd=i\n" + two, "k i | initrd=i"},
	{"ONTIMEOUT with TOTALTIMEOUT", untimed + "totaltimeout 9\nontimeout b\n" + two, bootsB},
	{"ONTIMEOUT with no timeout", untimed + "timeout 0\nontimeout wipe\n" + wipe + two + "menu default\n", bootsB},
	{"ONTIMEOUT that agrees with the cursor", untimed + "ontimeout a\n" + two, bootsA},
	{"ONTIMEOUT with MENU SHIFTKEY", timed + "menu shiftkey\nontimeout b\n" + two, bootsA},
	{"a separator first", timed + "menu separator\n" + wipe + "menu disable\n" + two, bootsA},
	{"a separator first in a hidden menu", timed + "menu hidden\nontimeout b\nmenu separator\n" + two, bootsB},
	{"a separator ends a label", timed + two + "menu separator\nmenu default\n", bootsA},
	{"a password at a timeout", timed + included + "menu passwd x\n", "kc |"},
	{"the prompt after a menu that ends", timed + tools + two + "menu begin\nontimeout b\nmenu end\n", bootsB},
	{"several files", "default menu.c32 absent more ~\n" + two + "menu default\n", bootsB},
	{"a menu's file has its own default", "ui menu.c32 more\ndefault b\n" + two, "kc |"},
}

func TestAMenuStartsNothingThatIsNotHighlighted(t *testing.T) {
	for _, c := range []struct{ config, want string }{
		{timed + tools + two, `line 3: the default is the submenu "tools"`},
		{timed + two + "menu begin x\nmenu default\n" + wipe + "menu end\n", `the default is the submenu "x"`},
		{timed + two + tools + "label go\nmenu goto tools\nmenu default\n", `the default is the submenu "tools"`},
		{timed + "label q\nmenu quit\n" + wipe, "the default is an entry that leaves the menu"},
		{untimed + "totaltimeout 5\nmenu separator\n" + wipe, "the default is a separator or a disabled label"},
		{untimed + tools + two, `line 2: PXELINUX would wait for a key on the submenu "tools"`},
		{tools + two, `would wait for a key on the submenu "tools"`},
		{untimed + "label h\nmenu help h.txt\n" + wipe, "would wait for a key on a help page"},
		{untimed + wipe + "menu passwd x\n" + two, `for the password of LABEL "wipe"`},
		{untimed + "ontimeout b\n" + wipe + two, "line 2: ONTIMEOUT never applies"},
		{timed + wipe + "menu hide\n", "no LABEL is in the menu"},
		{wipe + "menu hide\n", "no LABEL or DEFAULT"},
	} {
		if got, err := bootConfig(t, c.config); got != "" || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%q: got %q, %v; want %q", c.config, got, err, c.want)
		}
	}
}

func TestASubmenuLeftOpenEndsWithItsFile(t *testing.T) {
	s := serve(timed+two+"include open\nlabel d\nkernel kd\nmenu default\nlabel e\n", "open", "menu begin\n"+wipe+included)
	if got, err := s.boot(t, start{}); err != nil || got != "kd |" {
		t.Errorf("got %q, %v", got, err)
	}
}
