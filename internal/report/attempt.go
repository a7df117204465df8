package report

import (
	"fmt"
	"time"
)

// A Place says which port an event is about, and where it is cabled. What is not
// known is empty.
type Place struct {
	GUID, SwitchGUID, SwitchName string
	SwitchPort                   int
}

// Locate records the port's place, for its later events.
func (s *Status) Locate(place Place) { s.place.Store(&place) }

// An attempt is a port's latest try, from Begin to its result.
type attempt struct {
	number int
	began  time.Time
	ended  bool
	caught string // the code of a failure that the config is looping on
}

// A setback is a result that leaves the node in ibboot.
type setback struct {
	code     string
	scripted time.Duration // how long the config ran
}

// Conclude ends an attempt that had no error, with the line that sums it up. The
// result is what the config asked for, such as "boot" or LocalBoot.
func (s *Status) Conclude(result string) {
	s.conclude(result, result == LocalBoot || result == AskedToReboot)
}

// conclude logs a line such as "attempt 2: no-dhcp after 60.00s, at stage lease; ...".
func (s *Status) conclude(result string, isFault bool) {
	s.mu.Lock()
	s.attempt.ended, s.attempt.caught, s.setback = true, "", setback{}
	e := Event{Result: result, Stage: s.stage}
	if isFault {
		s.setback, e.Code = setback{result, s.scripted()}, result
	}
	for _, stage := range stages { // the furthest, since a port goes back to Script after each file
		if _, entered := s.spent[stage]; entered || stage == s.stage {
			e.Stage = stage
		}
	}
	e.Text = fmt.Sprintf("attempt %d: %s after %.2fs, at stage %s", max(s.attempt.number, 1), result, time.Since(s.attempt.began).Seconds(), e.Stage)
	s.mu.Unlock()

	if place := s.place.Load(); place.SwitchGUID != "" {
		e.Text += fmt.Sprintf(`; GUID %s, on port %d of %s "%s"`, place.GUID, place.SwitchPort, place.SwitchGUID, place.SwitchName)
	} else if place.GUID != "" {
		e.Text += "; GUID " + place.GUID
	}
	s.add(e)
}

// scripted returns how long the attempt has been following the site's config.
func (s *Status) scripted() time.Duration {
	spent := s.spent[Script] + s.spent[Files] + s.spent[Kexec]
	if s.stage == Script || s.stage == Files || s.stage == Kexec {
		spent += time.Since(s.entered)
	}
	return spent
}

// Caught records the error of a request that a config repeats, as in
// "chain x || goto retry". Nil ends that, as does an error with no code.
func (s *Status) Caught(err error) {
	code := ""
	if advisor := innermost(err); advisor != nil {
		code, _ = advisor.Advice()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.attempt.caught = code
}

// Holdup returns the code of the fault that keeps the port from booting, or "".
// Retrying means that the code is the last attempt's, and that a new one is under
// way. That ends when the new attempt has clearly outlasted the old.
func (s *Status) Holdup() (code string, retrying bool) {
	const margin = 10 * time.Second
	s.mu.Lock()
	defer s.mu.Unlock()
	switch wait := s.firstWait(); {
	case wait != nil && wait.fault.Code != Stopped:
		return wait.fault.Code, false
	case s.attempt.caught != "":
		return s.attempt.caught, false
	case s.attempt.ended:
		return s.setback.code, false
	case s.setback.code != "" && s.scripted() < 2*s.setback.scripted+margin:
		return s.setback.code, true
	}
	return "", false
}
