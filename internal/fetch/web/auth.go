package web

import (
	"cmp"
	"crypto/md5"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
)

// authenticate sends a request as user, who may be nil, by Basic or by Digest
// (RFC 7616). As in iPXE, a password crosses plain HTTP only once the server has
// turned the request away. What a server asked for is remembered for the next.
func (c *Client) authenticate(request *http.Request, user *url.Userinfo, send func(*http.Request) (*Response, error)) (*Response, error) {
	if user == nil || request.Header.Get("Authorization") != "" {
		return send(request)
	}
	server := serverOf(request.URL)
	var answering *challenge
	if known, ok := c.challenges.Load(server); ok {
		answering = known.(*challenge)
	} else if request.URL.Scheme == "https" {
		answering = basic
	}
	for round := 0; ; round++ {
		attempt, err := answering.answer(request, user)
		if err != nil {
			return nil, err
		}
		r, err := send(attempt)
		if err != nil {
			return nil, err
		}
		// Some servers turn a stranger away, and do not ask who it is.
		turnedAway := answering == nil && (r.StatusCode == http.StatusForbidden || r.StatusCode == http.StatusNotFound)
		if r.StatusCode != http.StatusUnauthorized && !turnedAway {
			return r, nil
		}
		next, err := chooseChallenge(r.Header.Values("WWW-Authenticate"))
		if err != nil {
			return nil, errors.Join(fmt.Errorf("%w: %w", r.Err(), err), r.Skip())
		}
		// A fresh challenge that was answered in vain means a wrong password.
		stale := round == 1 && strings.EqualFold(next.params["stale"], "true")
		if next == answering || round > 0 && !stale {
			return r, nil
		}
		if err := r.Skip(); err != nil {
			return nil, err
		}
		answering = next
		c.challenges.Store(server, next)
	}
}

// A challenge is one way to log in that a server offers.
type challenge struct {
	scheme string            // in lower case
	params map[string]string // by names in lower case
	uses   atomic.Uint32     // of its nonce
}

var basic = &challenge{scheme: "basic"}

var digestHashes = map[string]func() hash.Hash{"MD5": md5.New, "SHA-256": sha256.New, "SHA-512-256": sha512.New512_256}

// chooseChallenge returns the first Digest challenge that can be answered, or
// else Basic.
func chooseChallenge(headers []string) (*challenge, error) {
	offered := parseChallenges(strings.Join(headers, ","))
	for _, c := range offered {
		qops := strings.FieldsFunc(strings.ToLower(c.params["qop"]), func(r rune) bool { return r == ',' || r == ' ' })
		if newHash, _ := c.algorithm(); c.scheme == "digest" && newHash != nil && (len(qops) == 0 || slices.Contains(qops, "auth")) {
			return c, nil
		}
	}
	offers := func(scheme string) bool {
		return slices.ContainsFunc(offered, func(c *challenge) bool { return c.scheme == scheme })
	}
	if offers("digest") && !offers("basic") {
		return nil, errors.New("it asks for a kind of Digest other than MD5, SHA-256 or SHA-512-256 with qop=auth")
	}
	return basic, nil
}

// parseChallenges reads a WWW-Authenticate header. A word with no = after it
// starts a challenge.
func parseChallenges(s string) (list []*challenge) {
	for s = strings.TrimLeft(s, " \t,"); s != ""; s = strings.TrimLeft(s, " \t,") {
		end := strings.IndexAny(s+",", " \t,=")
		name := strings.ToLower(s[:end])
		var isParam bool
		if s, isParam = strings.CutPrefix(strings.TrimLeft(s[end:], " \t"), "="); !isParam {
			list = append(list, &challenge{scheme: name, params: map[string]string{}})
			continue
		}
		var value string
		if value, s = cutValue(strings.TrimLeft(s, " \t")); len(list) > 0 {
			list[len(list)-1].params[name] = value
		}
	}
	return list
}

// cutValue splits off a token or a quoted string.
func cutValue(s string) (value, rest string) {
	if !strings.HasPrefix(s, `"`) {
		end := strings.IndexAny(s+",", " \t,")
		return s[:end], s[end:]
	}
	var b strings.Builder
	for i := 1; i < len(s); i++ {
		if s[i] == '"' {
			return b.String(), s[i+1:]
		}
		if s[i] == '\\' && i+1 < len(s) {
			i++
		}
		b.WriteByte(s[i])
	}
	return b.String(), ""
}

func quoted(s string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(s) + `"`
}

// algorithm returns a Digest challenge's hash, which is nil if it is unknown.
func (c *challenge) algorithm() (newHash func() hash.Hash, session bool) {
	name, session := strings.CutSuffix(strings.ToUpper(cmp.Or(c.params["algorithm"], "MD5")), "-SESS")
	return digestHashes[name], session
}

// answer returns a copy of a request that answers c. If c is nil, the copy is
// anonymous.
func (c *challenge) answer(request *http.Request, user *url.Userinfo) (_ *http.Request, err error) {
	r := request.Clone(request.Context())
	if r.GetBody != nil {
		r.Body, err = r.GetBody()
	}
	if password, _ := user.Password(); c == basic {
		r.SetBasicAuth(user.Username(), password)
	} else if c != nil {
		r.Header.Set("Authorization", c.digest(user.Username(), password, r.Method, r.URL.RequestURI(), rand.Text()))
	}
	return r, err
}

// digest returns the Authorization header for one request.
func (c *challenge) digest(user, password, method, uri, clientNonce string) string {
	newHash, session := c.algorithm()
	sum := func(parts ...string) string {
		h := newHash()
		h.Write([]byte(strings.Join(parts, ":")))
		return hex.EncodeToString(h.Sum(nil))
	}
	realm, nonce := c.params["realm"], c.params["nonce"]
	fields := []string{"username=" + quoted(user), "realm=" + quoted(realm), "nonce=" + quoted(nonce), "uri=" + quoted(uri)}

	secret := sum(user, realm, password)
	if session {
		secret = sum(secret, nonce, clientNonce)
	}
	proof := []string{secret, nonce}
	if c.params["qop"] != "" {
		count := fmt.Sprintf("%08x", c.uses.Add(1))
		proof, fields = append(proof, count, clientNonce, "auth"), append(fields, "qop=auth", "nc="+count)
	}
	if c.params["qop"] != "" || session {
		fields = append(fields, "cnonce="+quoted(clientNonce))
	}
	if algorithm := c.params["algorithm"]; algorithm != "" {
		fields = append(fields, "algorithm="+algorithm)
	}
	if opaque, ok := c.params["opaque"]; ok {
		fields = append(fields, "opaque="+quoted(opaque))
	}
	return "Digest " + strings.Join(append(fields, "response="+quoted(sum(append(proof, sum(method, uri))...))), ", ")
}
