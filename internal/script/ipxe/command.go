package ipxe

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
)

// A command is one of the language's.
type command struct {
	run func(*machine, call) error
	// options lists each as "l:long", with "=" after one that takes a value.
	options string
	// usage names the arguments, of which there are from least to most.
	usage       string
	least, most int
}

const many = math.MaxInt

var commands map[string]command

// The table is filled here because commands run commands.
func init() {
	const (
		download = "t:timeout= q:quiet "
		single   = download + "n:name= a:autofree "
		san      = "d:drive= n:no-describe k:keep f:filename= e:extra= l:label= u:uuid="
	)
	commands = map[string]command{}
	for names, c := range map[string]command{
		"echo":     {(*machine).echo, "n:n", "[TEXT]", 0, many},
		"exit":     {(*machine).exit, "", "[STATUS]", 0, 1},
		"goto":     {(*machine).jump, "", "LABEL", 1, 1},
		"iseq":     {(*machine).iseq, "", "VALUE VALUE", 2, 2},
		"isset":    {(*machine).isset, "", "VALUE", 1, 1},
		"sleep":    {(*machine).sleep, "", "SECONDS", 1, 1},
		"time":     {(*machine).time, "", "COMMAND", 1, many},
		"reboot":   {(*machine).reboot, "w:warm s:setup", "", 0, 0},
		"poweroff": {(*machine).poweroff, "", "", 0, 0},
		"shell":    {(*machine).shell, "", "", 0, 0},
		"sanboot":  {(*machine).sanboot, san, "[URL]", 0, many},

		"set":     {(*machine).set, "", "SETTING [VALUE]", 1, many},
		"clear":   {(*machine).set, "", "SETTING", 1, 1},
		"inc":     {(*machine).inc, "", "SETTING [STEP]", 1, 2},
		"show":    {(*machine).show, "q:quiet", "SETTING", 1, 1},
		"cpuid":   {(*machine).cpuid, "e:ext a:amd c:ecx", "BIT", 1, 1},
		"pciscan": {(*machine).pciscan, "", "SETTING", 1, 1},

		"imgfetch initrd module":   {(*machine).imgfetch, single, "URL [ARGUMENTS]", 1, many},
		"imgselect imgload kernel": {(*machine).imgselect, single, "URL|IMAGE [ARGUMENTS]", 1, many},
		"imgexec chain boot":       {(*machine).imgexec, single + "r:replace", "[URL|IMAGE [ARGUMENTS]]", 0, many},
		"imgargs":                  {(*machine).imgargs, single, "URL|IMAGE [ARGUMENTS]", 1, many},
		"imgfree":                  {(*machine).imgfree, "", "[IMAGE]...", 0, many},
		"imgstat":                  {(*machine).imgstat, "", "[IMAGE]...", 0, many},
		"imgextract":               {(*machine).imgextract, download + "n:name= k:keep", "URL|IMAGE", 1, 1},
		"imgset":                   {(*machine).imgset, download + "k:keep", "SETTING URL|IMAGE", 2, 2},
		"imgtrust":                 {(*machine).imgtrust, "a:allow p:permanent", "", 0, 0},
		"imgverify":                {(*machine).imgverify, download + "s:signer= k:keep", "URL|IMAGE SIGNATURE", 2, 2},
		"params":                   {(*machine).newParams, "n:name= m:method= d:delete", "", 0, 0},
		"param":                    {(*machine).param, "p:params= H:header", "KEY [VALUE]", 1, many},

		"md5sum sha1sum sha224sum sha256sum sha384sum sha512sum": {(*machine).digest, "s:set=", "URL|IMAGE...", 1, many},

		"menu form": {(*machine).newMenu, "n:name= d:delete", "[TITLE]", 0, many},
		"item":      {(*machine).item, "m:menu= f:form= k:key= d:default s:secret g:gap", "[NAME [TEXT]]", 0, many},
		"choose":    {(*machine).choose, "m:menu= d:default= t:timeout= r:retimeout= k:keep", "SETTING", 1, 1},
		"present":   {(*machine).present, "f:form= k:keep", "", 0, 0},
		"prompt":    {(*machine).prompt, "k:key= t:timeout=", "[TEXT]", 0, many},
		"read":      {(*machine).read, "t:timeout=", "SETTING", 1, 1},
		"login":     {(*machine).login, "", "", 0, 0},

		"dhcp ifconf":         {(*machine).ifconf, "c:configurator= t:timeout=", "[LINK]...", 0, many},
		"autoboot":            {(*machine).autoboot, "", "[LINK]...", 0, many},
		"ifopen":              {(*machine).ifopen, "", "[LINK]...", 0, many},
		"ifclose":             {(*machine).ifclose, "", "[LINK]...", 0, many},
		"iflinkwait":          {(*machine).iflinkwait, "t:timeout=", "[LINK]...", 0, many},
		"ifstat ibstat route": {(*machine).ifstat, "", "[LINK]...", 0, many},
		"vcreate":             {(*machine).vcreate, "t:tag= p:priority=", "LINK", 1, 1},
		"vdestroy":            {(*machine).vdestroy, "", "LINK", 1, 1},
		"ping":                {(*machine).ping, download + "s:size= c:count=", "HOST", 1, 1},
		"nslookup":            {(*machine).nslookup, "", "SETTING NAME", 2, 2},
		"ntp":                 {(*machine).ntp, "", "SERVER", 1, 1},

		"help": {(*machine).help, "", "", 0, 0},
		// These succeed in iPXE too where they have nothing to act on: a serial
		// console, no background work, no EFI loader between it and the kernel.
		"console":      {nothing, "x:x= y:y= l:left= r:right= t:top= b:bottom= d:depth= p:picture= k:keep", "", 0, 0},
		"colour cpair": {nothing, "b:basic= r:rgb= f:foreground= b:background=", "INDEX", 1, 1},
		"sync":         {nothing, "t:timeout=", "", 0, 0},
		"shim":         {nothing, download + "l:require-loader p:allow-pxe s:allow-sbat", "[URL|IMAGE]", 0, 1},
	} {
		for name := range strings.FieldsSeq(names) {
			commands[name] = c
		}
	}
}

func nothing(*machine, call) error { return nil }

const noSAN = "a SAN disk would not outlive the jump to another kernel; " +
	"boot a kernel and an initrd from the server, and let the initrd reach its root by iSCSI (netroot=) or NVMe over fabrics (rd.nvmf.discover=)"

// impossible lists iPXE's other commands, under the reason why they fail.
var impossible = map[string]string{
	"sanhook sanunhook hdboot":                  noSAN,
	"certstat certstore certfree imgdecrypt":    "keys and certificates are fixed when the image is built",
	"md4sum":                                    "use sha256sum",
	"imgmem pxebs startpxe stoppxe fdt gdbstub": "it needs the firmware, which Linux has replaced",
	"iwstat iwlist fcstat fcels usbscan":        "ibboot does not drive such devices",
	"config lotest nstat ipstat profstat":       "use the rescue shell",
}

// dispatch runs an expanded command.
func (m *machine) dispatch(words []word) error {
	if err := m.RequireOwn("choose a command", words[0]); err != nil {
		return err
	}
	name := strings.ToLower(words[0].Text)
	c, ok := commands[name]
	if !ok {
		return unknownCommand(name)
	}
	call, err := m.parseCall(name, c, words[1:])
	if err == nil {
		err = c.run(m, call)
	}
	if err == nil || errs.Has[*env.Error](err) || errs.Has[exitStatus](err) || errs.Has[*env.StopError](err) || errors.Is(err, env.ErrLoop) {
		return err
	}
	return fmt.Errorf("%s: %w", name, err)
}

func unknownCommand(name string) error {
	for names, why := range impossible {
		if slices.Contains(strings.Fields(names), name) {
			return fmt.Errorf("%s: %w", name, unsupported(why))
		}
	}
	if err := text.CheckVisible(name); err != nil {
		return fmt.Errorf("there is no such command: %w", err)
	}
	return fmt.Errorf("there is no command %s; the nearest is %s", text.Brief(name), text.Nearest(name, commandNames()))
}

func commandNames() []string { return slices.Sorted(maps.Keys(commands)) }

func (m *machine) help(call) error {
	for row := range slices.Chunk(commandNames(), 8) {
		m.printf("%s", strings.Join(row, " "))
	}
	return nil
}
