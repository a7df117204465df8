// Package wire holds the messages that pass between the lab and the programs
// that it runs inside guests.
package wire

// Request asks a guest's agent to run Command in a shell or, if Path is set,
// to write Data there at Offset. Offset 0 starts a new file.
type Request struct {
	Command string
	Path    string
	Offset  int64
	Data    []byte
}

// Reply answers a Request. The agent's first Reply answers
// nothing: it says that the agent is listening.
type Reply struct {
	Output string
	Status int
	Err    string
}

// Listening is what the agent prints on the console before its first Reply.
const Listening = "lab-agent: listening"

// ReportPrefix starts the console line on which a second kernel's init prints
// a Report as JSON.
const ReportPrefix = "lab-report: "

// Report is what a second kernel found when it started.
type Report struct {
	// Cmdline is its command line.
	Cmdline string
	// Payload has the SHA-256, in hex, of each file under /payload.
	Payload map[string]string
	// Ballast has the MD5 of each file under /ballast. Those may be gigabytes,
	// and an emulated processor is slow at SHA-256.
	Ballast map[string]string
	// Marks has the content of each file under /marks.
	Marks map[string]string
	// Modes has the permission bits of each file under /marks.
	Modes map[string]uint32
}
