package payload

// A TextFile is a small file that ibboot adds to an initrd. Its other fields are as
// in Initrd, so one with no Mkdir lands only in an initramfs that has its folder.
type TextFile struct {
	Path  string
	Mode  uint32
	Mkdir int
	Text  string
}

// TextInitrds returns the files as parts of an initrd. The caller closes each part's
// File, even after an error.
func TextInitrds(files []TextFile) (parts []Initrd, err error) {
	for _, f := range files {
		file, err := FromBytes(f.Path, []byte(f.Text))
		if err != nil {
			return parts, err
		}
		parts = append(parts, Initrd{File: file, Path: f.Path, Mode: f.Mode, Mkdir: f.Mkdir})
	}
	return parts, nil
}
