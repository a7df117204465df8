package kexec

import (
	"fmt"

	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/text"
)

const twoStage = "boot in two stages: a small initrd that downloads the root file system (docs/kexec.md)"

// choose says which path is to meet a demand, or why none can.
func (m machine) choose(d demand, log report.Logger) (direct bool, err error) {
	tooLarge := m.checkFile(d)
	switch {
	case m.mode == File && tooLarge != nil:
		tooLarge.Next = "set kexec=auto, whose direct path takes larger images, or " + twoStage
		if barred := m.barred(); barred != nil {
			tooLarge.Next = barred.Reason + ", which takes larger images; " + twoStage
		}
		return false, tooLarge
	case m.mode == Direct || tooLarge != nil:
		return m.needDirect(d, tooLarge, log)
	}

	harm := m.harmOfFile(d)
	if harm == "" {
		return false, nil
	}
	if barred := m.barred(); barred != nil {
		log.Warnf("%s; %s, which would avoid that", harm, barred.Reason)
	} else if err := m.checkDirect(d); err != nil {
		log.Warnf("%s; kexec=direct cannot be used, since %v", harm, err)
	} else if m.mode == File {
		log.Warnf("%s; set kexec=auto to avoid that", harm)
	} else {
		log.Printf("using kexec=direct, since %s", harm)
		return true, nil
	}
	return false, nil
}

// needDirect is choose where only the direct path will do. tooLarge is why
// kexec_file_load will not, or nil.
func (m machine) needDirect(d demand, tooLarge *payload.TooLargeError, log report.Logger) (direct bool, err error) {
	if barred := m.barred(); barred != nil && tooLarge != nil {
		tooLarge.Next = barred.Reason + ", which takes larger images; " + twoStage
		return false, tooLarge
	} else if barred != nil {
		return false, barred
	}
	if err := m.checkDirect(d); err != nil {
		err.Next = "make the image smaller, add memory, or " + twoStage
		return false, err
	}
	if m.mode == Auto {
		log.Printf("using kexec=direct, which Secure Boot would forbid, since %v", tooLarge)
	}
	return true, nil
}

// harmOfFile says what may go wrong if kexec_file_load takes an entry that is
// within its limits, or returns "".
func (m machine) harmOfFile(d demand) string {
	switch {
	case d.largest > oldFileLimit && m.release.mayCrash():
		return fmt.Sprintf("%s is %s; kexec_file_load in Linux 6.0 to 6.15 crashes on a file above 2 GiB unless it has "+
			"the stable fix of October 2025, and this is Linux %s", d.what, text.Size(d.largest), m.release)
	case m.e820() > e820Limit:
		return fmt.Sprintf("kexec_file_load would lose memory: the firmware's memory map has %d entries, and it passes on only %d", m.e820(), e820Limit)
	case m.exposedTPMLog():
		return "kexec_file_load may overwrite the TPM's event log"
	case d.largest >= slowFrom && m.free()-d.download < 3*d.largest:
		// There is room for two copies, but not clear of their destination. A reservation says why that is slow.
		return fmt.Sprintf("kexec_file_load may take minutes: memory is short for %s, which is %s", d.what, text.Size(d.largest))
	}
	return ""
}
