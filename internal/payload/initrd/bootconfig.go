package initrd

import (
	"bytes"
	"encoding/binary"
	"io"
)

// BootconfigAt returns where a file's bootconfig starts, or the file's size if it
// has none. That is text with further kernel arguments, followed by its length,
// a checksum and a mark. Linux looks for it only at the very end of the initrd.
func BootconfigAt(file *io.SectionReader) (int64, error) {
	const mark, numbersSize, mostPadding = "#BOOTCONFIG\n", 8, 3
	tail := make([]byte, min(file.Size(), int64(numbersSize+len(mark)+mostPadding)))
	tailAt := file.Size() - int64(len(tail))
	if n, err := file.ReadAt(tail, tailAt); n < len(tail) {
		return 0, err
	}
	if at := bytes.LastIndex(tail, []byte(mark)) - numbersSize; at >= 0 {
		if start := tailAt + int64(at) - int64(binary.LittleEndian.Uint32(tail[at:])); start >= 0 {
			return start, nil
		}
	}
	return file.Size(), nil
}

// withoutBootconfig returns what Linux unpacks of a file.
func withoutBootconfig(file *io.SectionReader) (*io.SectionReader, error) {
	end, err := BootconfigAt(file)
	return io.NewSectionReader(file, 0, end), err
}
