package options

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ibboot/ibboot/ibboot"
	"github.com/ibboot/ibboot/smc"
)

func TestValuesAsPeopleTypeThem(t *testing.T) {
	config := func(c ibboot.Config) Options { return Options{Config: c} }
	wide := smc.DefaultLimits()
	wide.Window = 8
	for _, c := range []struct {
		want      Options
		spellings []string
	}{
		{config(ibboot.Config{PKey: 0x8010}), []string{"pkey=0x8010", "PKey=8010", "pkey=0X8010", `pkey="0x8010"`, "pkey= 8010\t"}},
		{config(ibboot.Config{PKey: 0x10}), []string{"pkey=0x10", "pkey=10"}},
		{config(ibboot.Config{Ports: []string{"mlx5_0/2", "ib1"}}), []string{"port=mlx5_0/2,ib1", "port=mlx5_0/2, ib1,", "port='mlx5_0/2 ib1'"}},
		{config(ibboot.Config{Connected: true}), []string{"mode=connected", "MODE=Connected"}},
		{config(ibboot.Config{CreateGroup: true}), []string{"create-group", "create_group=YES", "create-group=1"}},
		{config(ibboot.Config{IP: "dhcp6"}), []string{"ip=DHCP6"}},
		{config(ibboot.Config{ClientID: "rfc4390"}), []string{"client-id=RFC4390", "client_id=rfc4390"}},
		{config(ibboot.Config{MAC: net.HardwareAddr{0, 2, 0xc9, 0xaa, 0, 0x11}}), []string{"mac=00:02:C9:aa:00:11", "mac=00-02-c9-aa-00-11", "mac=0002c9aa0011"}},
		{config(ibboot.Config{URL: "http://Head/Boot?a=b"}), []string{"url=HTTP://Head/Boot?a=b"}},
		{config(ibboot.Config{AnswerTimeout: 10 * time.Minute}), []string{"answer-timeout=600", "answer-timeout=10m"}},
		{config(ibboot.Config{Proxy: &url.URL{Scheme: "http", Host: "cache:3128"}}), []string{"proxy=cache:3128", "proxy=http://cache:3128"}},
		{config(ibboot.Config{Append: "quiet a=b"}), []string{"append=quiet a=b", "append=\"quiet\ta=b\"", "append=quiet\r\na=b"}},
		{config(ibboot.Config{Syslog: "192.0.2.1:514"}), []string{"syslog=192.0.2.1", "syslog=udp://192.0.2.1:514"}},
		{config(ibboot.Config{Syslog: "[2001:db8::1]:514"}), []string{"syslog=2001:db8::1", "syslog=[2001:DB8::1]"}},
		{config(ibboot.Config{SMC: smc.Config{Reach: smc.ReachOff}}), []string{"smp=OFF"}},
		{config(ibboot.Config{SMC: smc.Config{Limits: wide}}), []string{"mad-window=8"}},
		{Options{Timeout: 90 * time.Second}, []string{"timeout=90", "timeout=90s", "timeout=1M30S", "timeout=1.5m"}},
		{Options{OnFail: PowerOff}, []string{"on-fail=PowerOff", "on_fail=poweroff"}},
		{Options{}, []string{"timeout=none", "timeout=0", "pkey=", "smp=neighbor", "mode=datagram", "create-group=off"}},
	} {
		for _, spelling := range c.spellings {
			var got Options
			if err := got.SetAll([]string{spelling}); err != nil || !reflect.DeepEqual(got, c.want) {
				t.Errorf("%q gives %+v, %v; want %+v", spelling, got, err, c.want)
			}
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for pair, want := range map[string]string{
		"pkye=1":                   `unknown option "pkye"; the nearest is "pkey"`,
		"onfail=shell":             `the nearest is "on-fail"`,
		"mode=conected":            `the nearest is "connected"`,
		"on-fail=halt":             "retry, shell, reboot, poweroff",
		"pkey=0x18010":             "option pkey",
		"pkey=0x8000":              "option pkey",
		"mtu=9":                    "from 576 to 65520",
		"timeout=-1":               "not a time",
		"mad-timeout=0":            "above zero",
		"ip=192.0.2.300/24":        "option ip",
		"ip=dchp":                  `the nearest is "dhcp"`,
		"url=ftp://head/x":         "http, https, tftp",
		"mirror=a,ftp://b":         "item 2",
		"syslog=tcp://head":        "UDP",
		"proxy=http://u:secret@:1": "not a URL",

		"user-class=" + strings.Repeat("x", 255): "254",
	} {
		before := Options{Timeout: time.Second, Config: ibboot.Config{PKey: 1, MTU: 2044}}
		got := before
		err := got.SetAll([]string{pair})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%.40q: got %v, want an error with %q", pair, err, want)
		}
		if !reflect.DeepEqual(got, before) {
			t.Errorf("%.40q changed the options to %+v", pair, got)
		}
	}
}

func TestFlagsAndKernelArgumentsAgree(t *testing.T) {
	var byFlag, byKernel Options
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	byFlag.Flags(flags, Names()...)
	if err := flags.Parse([]string{"-pkey", "8010", "-append", "a b=c", "-create-group", "-timeout=90"}); err != nil {
		t.Fatal(err)
	}
	cmdline := "console=ttyS0 IBBOOT.pkey=8010\t\"ibboot.append=a b=c\" hfi1.piothreshold=128 ibboot.create-group ibboot.timeout=\"90\"\n"
	if err := byKernel.SetAll(FromKernelArgs(SplitKernelArgs(cmdline))); err != nil {
		t.Fatal(err)
	}
	if byFlag.Append != "a b=c" || !reflect.DeepEqual(byFlag, byKernel) {
		t.Errorf("flags give %+v, and kernel arguments %+v", byFlag, byKernel)
	}
}

func TestQuotedArgumentsSplitBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		var args []string
		var cmdline strings.Builder
		for i := range random.IntN(6) {
			value := make([]byte, random.IntN(8))
			for j := range value {
				value[j] = "ab =\t.-'"[random.IntN(8)]
			}
			args = append(args, fmt.Sprintf("n%d=%s", i, value))
			fmt.Fprintf(&cmdline, `n%d="%s"%s`, i, value, []string{" ", "\t", " \n"}[random.IntN(3)])
		}
		if got := SplitKernelArgs(cmdline.String()); !slices.Equal(got, args) {
			t.Fatalf("%q splits into %q, want %q", cmdline.String(), got, args)
		}
	}
}

func FuzzKernelArguments(f *testing.F) {
	for _, name := range Names() {
		f.Add("ibboot." + name + `="1" ibboot.` + name)
	}
	f.Add(`ibboot.ip=192.0.2.7/24,192.0.2.1 ibboot.mirror=http://a,b:80 ibboot.client-id=20:01`)
	f.Fuzz(func(t *testing.T, cmdline string) {
		var o Options
		if o.SetAll(FromKernelArgs(SplitKernelArgs(cmdline))) != nil {
			return
		}
		if strings.ContainsAny(o.Append, "\r\n") {
			t.Errorf("append is %q", o.Append)
		}
		if _, err := ibboot.New(o.Config); err != nil {
			t.Errorf("the options are accepted, but the loader says: %v", err)
		}
	})
}

func TestTheExecutablesNameIsNoOption(t *testing.T) {
	got := FromKernelArgs(SplitKernelArgs("ibboot.efi IBBOOT.SIGNED.EFI ibboot.url=http://head/grub.efi"))
	if len(got) != 1 || got[0] != "url=http://head/grub.efi" {
		t.Errorf("the options are %q", got)
	}
}
