package options

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/ibboot/ibboot/internal/lease/dhcp"
	"github.com/ibboot/ibboot/internal/text"
)

// optional returns the zero value for an empty v, and otherwise parses it.
func optional[T any](v string, parse func(string) (T, error)) (zero T, err error) {
	if v == "" {
		return zero, nil
	}
	return parse(v)
}

func list(v string) []string {
	return strings.FieldsFunc(v, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

func oneOf(v string, choices ...string) (string, error) {
	if lower := strings.ToLower(v); slices.Contains(choices, lower) {
		return lower, nil
	}
	return "", fmt.Errorf("%q is not one of %s; the nearest is %q", v, strings.Join(choices, ", "), text.Nearest(v, choices))
}

func onOff(v string) (bool, error) {
	switch strings.ToLower(v) {
	case "", "on", "yes", "y", "true", "1":
		return true, nil
	case "off", "no", "n", "false", "0":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither on nor off", v)
}

func between(low, high int) func(string) (int, error) {
	return func(v string) (int, error) {
		n, err := strconv.Atoi(v)
		if err != nil || n < low || n > high {
			return 0, fmt.Errorf("%q is not a number from %d to %d", v, low, high)
		}
		return n, nil
	}
}

// Duration reads a time as the options do: in seconds, or with a unit.
func Duration(v string) (time.Duration, error) {
	spelt := strings.ToLower(strings.ReplaceAll(v, " ", ""))
	if spelt != "" && strings.Trim(spelt, "0123456789.") == "" {
		spelt += "s"
	}
	d, err := time.ParseDuration(spelt)
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%q is not a time such as 90, 90s, 5m or 200ms", v)
	}
	return d, nil
}

func positiveDuration(v string) (time.Duration, error) {
	d, err := Duration(v)
	if err == nil && d == 0 {
		return 0, errors.New("the time must be above zero")
	}
	return d, err
}

func timeout(v string) (time.Duration, error) {
	if slices.Contains([]string{"", "none", "never"}, strings.ToLower(v)) {
		return 0, nil
	}
	return Duration(v)
}

func address(v string) (string, error) {
	if !strings.ContainsAny(v, ".:") {
		return oneOf(v, "dhcp", "dhcp6")
	}
	_, err := dhcp.ParseStatic(v)
	return v, err
}

func dhcpText(v string) (string, error) {
	const limit = 254 // an option holds 255 bytes, and some forms spend one on a length
	if len(v) > limit {
		return "", fmt.Errorf("%d bytes is more than the %d that DHCP can carry", len(v), limit)
	}
	return v, nil
}

// bootURL checks no more than the scheme, as the rest may hold ${settings}. The
// errors here and in webURL leave out the URL, which may hold a password.
func bootURL(v string) (string, error) {
	scheme, rest, found := strings.Cut(v, "://")
	if !found {
		return v, nil
	}
	scheme, err := oneOf(scheme, "http", "https", "tftp")
	return scheme + "://" + rest, err
}

func webURL(v string) (*url.URL, error) {
	if !strings.Contains(v, "://") {
		v = "http://" + v
	}
	u, err := url.Parse(v)
	if err != nil || u.Hostname() == "" {
		return nil, errors.New("not a URL such as http://192.0.2.1:3128")
	}
	_, err = oneOf(u.Scheme, "http", "https")
	return u, err
}

func webURLs(v string) ([]*url.URL, error) {
	var urls []*url.URL
	for i, item := range list(v) {
		u, err := webURL(item)
		if err != nil {
			return nil, fmt.Errorf("item %d: %w", i+1, err)
		}
		urls = append(urls, u)
	}
	return urls, nil
}

// logServer returns "dhcp" or HOST:PORT.
func logServer(v string) (string, error) {
	v = strings.TrimPrefix(strings.ToLower(v), "udp://")
	if v == "dhcp" {
		return v, nil
	}
	host, port, err := net.SplitHostPort(v)
	if err != nil {
		host, port = strings.Trim(v, "[]"), "514"
	}
	if _, err := netip.ParseAddr(host); strings.Contains(v, "/") || err != nil && (host == "" || strings.ContainsAny(host, ": ")) {
		return "", fmt.Errorf("%q is not HOST or HOST:PORT; the log goes by UDP", v)
	}
	_, err = between(1, 65535)(port)
	return net.JoinHostPort(host, port), err
}
