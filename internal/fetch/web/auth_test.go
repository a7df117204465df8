package web

import (
	"crypto/md5"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"
)

// The examples are those of RFC 7616, section 3.9.1, and RFC 2617, section 3.5.
func TestDigestMatchesTheRFCs(t *testing.T) {
	const (
		rfc7616 = `Digest realm="http-auth@example.org", qop="auth, auth-int", nonce="7ypf/xlj9XXwfDPEoM4URrv/xwf94BcCAzFZH4GiTo0v", algorithm=`
		nonce   = "f2/wE4q74E6zIJEtWaHKaf5wv/H5QzzpXusqGemxURZJ"
	)
	for _, c := range []struct{ header, password, clientNonce, want string }{
		{rfc7616 + "MD5", "Circle of Life", nonce, "8ca523f5e9506fed4657c9700eebdbec"},
		{`Negotiate YQ==, Basic realm="a, Digest", ` + rfc7616 + "future, " + rfc7616 + "SHA-256", "Circle of Life", nonce,
			"753927fa0e85d155564e2e272a28d1802ca10daf4496794697cf8db5856cb6c1"},
		{`DIGEST Realm = "testrealm\@host.com",qop=auth,nonce="dcd98b7102dd2f0e8b11d0f600bfb0c093"`, "Circle Of Life", "0a4f113b",
			"6629fae49393a05397450978507c4ef1"},
	} {
		chosen, err := chooseChallenge([]string{c.header})
		if err != nil {
			t.Fatal(err)
		}
		if got := chosen.digest("Mufasa", c.password, "GET", "/dir/index.html", c.clientNonce); !strings.HasSuffix(got, `response="`+c.want+`"`) {
			t.Errorf("%s is answered with %s", c.header, got)
		}
	}
}

// guarded echoes the form of user "u" with password "pw", under MD5-sess and a
// nonce that is good for two requests.
func guarded(t *testing.T) http.HandlerFunc {
	sum := func(parts ...string) string { return fmt.Sprintf("%x", md5.Sum([]byte(strings.Join(parts, ":")))) }
	served := 0
	return func(w http.ResponseWriter, r *http.Request) {
		nonce, p := fmt.Sprint("n", served/2), parseChallenges(r.Header.Get("Authorization") + ",none")[0].params
		if _, _, isBasic := r.BasicAuth(); isBasic {
			t.Error("the password was sent in the clear")
		}
		right := p["opaque"] == `o"` &&
			p["response"] == sum(sum(sum("u:r:pw"), p["nonce"], p["cnonce"]), p["nonce"], p["nc"], p["cnonce"], "auth", sum(r.Method, r.RequestURI))
		if !right || p["nonce"] != nonce || p["nc"] != fmt.Sprintf("%08x", 1+served%2) {
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Digest realm="r", nonce=%q, qop="auth", algorithm=MD5-sess, opaque="o\"", stale=%v`, nonce, right))
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		served++
		if _, err := io.Copy(w, r.Body); err != nil {
			t.Error(err)
		}
	}
}

func getAs(t *testing.T, c *Client, user, address string) (string, error) {
	u, err := url.Parse(strings.Replace(address, "//", "//"+user+"@", 1))
	must(t, err)
	r, err := c.Follow(t.Context(), Request{URL: u, Method: http.MethodPost, Form: []Param{{"a", "b"}}, Timeouts: Timeouts{time.Minute, time.Minute}})
	if err != nil {
		return "", err
	}
	if r.StatusCode != http.StatusOK {
		return "", errors.Join(r.Err(), r.Close())
	}
	content, err := io.ReadAll(r)
	return string(content), errors.Join(err, r.Close())
}

func TestDigestOutlivesItsNonce(t *testing.T) {
	s, c := serve(t, guarded(t)), new(Client)
	for range 4 {
		if got, err := getAs(t, c, "u:pw", s.URL+"/a b?c=d"); got != "a=b" {
			t.Fatalf("got %q, %v", got, err)
		}
	}
	if n := s.requests.Load(); n != 6 {
		t.Errorf("four files and two nonces took %d requests", n)
	}
}

func TestAWrongPasswordIsTriedOnce(t *testing.T) {
	s := serve(t, guarded(t))
	if _, err := getAs(t, new(Client), "u:wrong", s.URL); err == nil || !strings.Contains(err.Error(), "401") || s.requests.Load() != 2 {
		t.Errorf("got %v after %d requests", err, s.requests.Load())
	}
}

func TestAnUnknownDigestIsNamed(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("WWW-Authenticate", `Digest realm="r", nonce="n", qop="auth-int"`)
		w.WriteHeader(http.StatusUnauthorized)
	})
	if _, err := getAs(t, new(Client), "u:pw", s.URL); err == nil || !strings.Contains(err.Error(), "kind of Digest") || s.requests.Load() != 1 {
		t.Errorf("got %v after %d requests", err, s.requests.Load())
	}
}

func TestBasicServesEveryOtherRefusal(t *testing.T) {
	for _, status := range []int{401, 403, 404} {
		s, c := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if _, password, _ := r.BasicAuth(); password != "pw" {
				w.WriteHeader(status)
			}
		}), new(Client)
		for range 2 {
			_, err := getAs(t, c, "u:pw", s.URL)
			must(t, err)
		}
		if n := s.requests.Load(); n != 3 {
			t.Errorf("%d: two files took %d requests", status, n)
		}
	}
}

func FuzzChallenge(f *testing.F) {
	f.Add(`Basic realm="a\"", Digest nonce=n, qop="auth", algorithm=sha-256-sess`)
	f.Fuzz(func(t *testing.T, header string) {
		if c, err := chooseChallenge([]string{header}); err == nil && c != basic {
			if echo := parseChallenges(c.digest("u", "p", "GET", "/", "c")); len(echo) != 1 || echo[0].params["nonce"] != c.params["nonce"] {
				t.Errorf("%q is answered with %+v", header, echo)
			}
		}
	})
}
