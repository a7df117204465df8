package kmod

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// readKernelLog returns the records in /dev/kmsg, a line each.
func readKernelLog(path string) (_ string, err error) {
	// An os.File would wait at the end of the log for the next record.
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, unix.Close(fd)) }()
	var log strings.Builder
	for record := make([]byte, 8192); ; {
		n, err := unix.Read(fd, record)
		switch {
		case n > 0:
			log.Write(record[:n])
		case errors.Is(err, unix.EPIPE): // the oldest records were overwritten
		case err == nil, errors.Is(err, unix.EAGAIN):
			return log.String(), nil
		default:
			return "", err
		}
	}
}

// complaints returns the last few warnings and errors that hold one of the
// subjects. A record is "PRIORITY,SEQUENCE,TIME,FLAGS;TEXT".
func complaints(log string, subjects ...string) []string {
	const warning, most = 4, 3
	var found []string
	for record := range strings.SplitSeq(log, "\n") {
		header, message, _ := strings.Cut(record, ";")
		field, _, _ := strings.Cut(header, ",")
		priority, err := strconv.Atoi(field)
		mentions := func(subject string) bool { return strings.Contains(message, subject) }
		if err == nil && priority&7 <= warning && slices.ContainsFunc(subjects, mentions) {
			found = append(found, message)
		}
	}
	return found[max(0, len(found)-most):]
}
