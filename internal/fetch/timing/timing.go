// Package timing names every duration, rate and size that a download goes by.
// docs/downloads.md gives the same figures. TFTP's resends and the swarm's
// Linger belong to their protocols, and are named there.
package timing

import "time"

// A Table holds the figures that tests scale down. Rates are in bytes a second.
type Table struct {
	// Stall is how long a server may take to connect, or be silent in the middle
	// of a file. It doubles with each stall, up to StallDoublings times.
	Stall time.Duration
	// FirstRetry and LongestRetry bound the backoff after the boot server fails.
	FirstRetry, LongestRetry time.Duration
	// FirstReport is when progress is first logged. Later lines grow rarer.
	FirstReport time.Duration

	// Unsplit is the size of the largest file that takes one request. A larger
	// one comes in ranges, on at most Connections connections.
	Unsplit     int64
	Connections int

	// ServerRate is what a mirror or the boot server is taken to give, and
	// SwarmRate the swarm, until it has been measured.
	ServerRate, SwarmRate float64
	// SwitchCost is what a change of source is taken to cost.
	SwitchCost time.Duration
	// SwarmSilence is how long the swarm may bring nothing.
	SwarmSilence time.Duration
}

// Standard is what ibboot ships with.
var Standard = Table{
	Stall:        10 * time.Second,
	FirstRetry:   500 * time.Millisecond,
	LongestRetry: 20 * time.Second,
	FirstReport:  2 * time.Second,
	Unsplit:      16 << 20,
	Connections:  16,
	ServerRate:   8 << 20,
	SwarmRate:    200 << 20,
	SwitchCost:   2 * time.Second,
	SwarmSilence: 10 * time.Second,
}

// One HTTP exchange.
const (
	// Answer is how long a server may take to build an answer, by default.
	Answer         = 5 * time.Minute
	StallDoublings = 4
	NameServer     = 3 * time.Second // for each one's answer
	// SilenceCheck is how often a waiting request is looked at. After Diagnose,
	// the kernel is asked whether packets are being lost.
	SilenceCheck = time.Second
	Diagnose     = 3 * time.Second
	// A wait is logged after FirstNotice, and then every NextNotice.
	FirstNotice = 5 * time.Second
	NextNotice  = 30 * time.Second
	// KeepAliveProbes probes, one each KeepAlive, show that a server has gone.
	KeepAlive       = 2 * time.Second
	KeepAliveProbes = 30
	// Drain is how long an unwanted body is read, so that its connection can be kept.
	Drain         = 20 * time.Millisecond
	MaxRetryAfter = 10 * time.Minute
	// A hash that is HashLag bytes behind sets the pace. At twice that, each spare
	// connection rests for HashRest at a time.
	HashLag  = 16 << 20
	HashRest = 10 * time.Millisecond
)

// Choosing a source.
const (
	// Measure is how often the running source's rate is taken.
	Measure = 250 * time.Millisecond
	// A source is judged by its rate over a window. That is a WindowShare of the
	// time that its rival would need, but at least its own least window, and at
	// most LongestWindow. It doubles each time that the source is left.
	ServerWindow  = 500 * time.Millisecond
	SwarmWindow   = time.Second
	MirrorWindow  = 5 * time.Second
	LongestWindow = 10 * time.Second
	WindowShare   = 0.1
	// A rival must promise to take at most this share of the time that is left,
	// and less if it has to start the file again.
	ResumeShare  = 0.9
	RestartShare = 0.5
	// UnknownSize stands in for what is left of a file that has no length.
	UnknownSize = 64 << 20

	// Headway is how much further a mirror must have got, to go on at once after a cut.
	Headway = 1 << 20
	// MirrorSilence is how long a mirror may bring nothing.
	MirrorSilence = 5 * time.Second
	// TimeoutShare is how much of a script's timeout a silent mirror or swarm may take.
	TimeoutShare = 1.0 / 3

	// A mirror or the swarm rests after it fails: for a backoff from FirstRest to
	// LongestRest, plus RestFactor times the time that it wasted, of which at most
	// LongestWaste counts.
	FirstRest    = 5 * time.Second
	LongestRest  = 5 * time.Minute
	RestFactor   = 5
	LongestWaste = 10 * time.Second
	// GiveUpCheck is how often a waiting download asks whether to give up.
	GiveUpCheck = time.Second

	// While the swarm runs, the boot server is measured again, after a backoff from
	// FirstProbe to LongestProbe. A probe asks for ever larger ranges, each of which
	// may be ProbeLatency late, until one is worth ProbeTime.
	FirstProbe   = 4 * time.Second
	LongestProbe = time.Minute
	ProbeLatency = 50 * time.Millisecond
	ProbeTime    = 250 * time.Millisecond
)

// One snapshot.
const (
	// Settle is how old a file's date must be to show that nobody is writing it.
	Settle = 2 * time.Second
	// FirstRestart and LongestRestart bound the backoff before a config is run again.
	FirstRestart   = time.Second
	LongestRestart = 20 * time.Second
	// FreeRestarts are allowed however long they take. Further ones are bounded as
	// a download without progress is.
	FreeRestarts = 3
)

// How long a boot lets a download make no progress. Giving up lets a script's
// own fallback run, and picks up a change on the DHCP server, but throws away
// what has been fetched. So the limit is longer once a kernel or initrd has begun.
const (
	IdleImpatient        = 5 * time.Second // a plan or a dry run, before a large file
	IdleOtherPort        = 10 * time.Second
	Idle                 = 30 * time.Second
	IdleOtherPortPayload = time.Minute // a standby subnet manager takes 40 s to take over
	IdlePayload          = 15 * time.Minute
)
