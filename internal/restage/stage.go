package restage

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/linux/rawfd"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/internal/text"
)

const (
	listVersion = 1
	listName    = "stage.json"
	memoryName  = "stage"        // the folder in RunDir
	diskName    = "ibboot-stage" // the folder in one that the operator names
)

// A list names the staged files. Renaming a new one into place replaces the stage.
type list struct {
	Version int      `json:"version"`
	Folder  string   `json:"folder"`
	Files   []listed `json:"files"`
}

type listed struct {
	Name string `json:"name"`
	identity
	fetch.Kept
}

// An identity tells a file from any other, and from itself after a write.
type identity struct {
	Inode   uint64 `json:"inode"`
	Written int64  `json:"written"`
}

func identify(file *os.File) (identity, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &stat); err != nil || int(stat.Uid) != os.Geteuid() {
		return identity{}, err
	}
	return identity{stat.Ino, stat.Mtim.Nano()}, nil
}

// A Stage is the files that wait for the next boot. It is a fetch.Keeper. Only one
// process has it open at a time.
type Stage struct {
	run  folder // locked
	list list

	// These are set by Begin.
	target       folder
	room         int64 // for new files
	halfOfMemory bool  // is what sets that
	refuse       func(error)
	fresh        []*fresh
}

// A fresh file has been downloaded or confirmed since Begin.
type fresh struct {
	listed
	file   *os.File
	wanted bool
}

// ErrBusy means that another process has the stage open.
var ErrBusy = report.NewFault(report.Busy, "another ibboot stage or ibboot reboot is running", "wait for it to end, or stop it")

// Open locks the stage whose list is in runDir.
func Open(runDir string) (*Stage, error) {
	run, err := openFolder(runDir)
	if err != nil {
		return nil, err
	}
	s := &Stage{run: run}
	if err = unix.Flock(int(run.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		err = ErrBusy
	} else if err == nil {
		s.list, err = readList(s.path(listName))
	}
	if err != nil {
		return nil, errors.Join(err, run.Close())
	}
	return s, nil
}

func (s *Stage) path(name string) string { return filepath.Join(s.run.Name(), name) }

// readList takes a list that it does not understand for an empty one. The files
// are only copies, and are then downloaded again.
func readList(path string) (l list, _ error) {
	content, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return list{}, err
	}
	if json.Unmarshal(content, &l) != nil || l.Version != listVersion {
		return list{}, nil //nolint:nilerr // see above
	}
	return l, nil
}

// Folder returns where the files are, or "" if nothing is staged.
func (s *Stage) Folder() string { return s.list.Folder }

// OnDisk reports whether the files are in a folder that the operator has named.
func (s *Stage) OnDisk() bool { return s.list.Folder != "" && s.list.Folder != s.path(memoryName) }

// Size returns the size of all staged files.
func (s *Stage) Size() (size int64) {
	for _, f := range s.list.Files {
		size += f.Size
	}
	return size
}

// Begin starts a new stage in dir, or with "" in memory. If a file would not fit,
// refuse is called with the reason before its download.
func (s *Stage) Begin(dir string, refuse func(error)) (err error) {
	path, err := s.folderIn(dir)
	if err == nil && dir == "" {
		err = mountMemory(path)
	}
	if err == nil {
		s.target, err = openFolder(path)
	}
	if err != nil {
		return err
	}
	// A folder on a disk still has the files of an earlier boot.
	if err := s.target.removeBut(s.list.Files); err != nil {
		return err
	}
	free, inMemory, err := s.target.space()
	s.refuse, s.room = refuse, free
	if half := payload.Available() / 2; inMemory && half < free {
		s.room, s.halfOfMemory = half, true
	}
	return err
}

func (s *Stage) folderIn(dir string) (string, error) {
	if dir == "" {
		return s.path(memoryName), nil
	}
	if _, err := os.Stat(dir); err != nil {
		return "", report.Advise(err, report.BadOption, "name a folder that exists with -dir")
	}
	return filepath.Abs(filepath.Join(dir, diskName))
}

// Find implements fetch.Keeper. A file that has gone, or has changed, is not found.
func (s *Stage) Find(matches func(fetch.Kept) bool) (fetch.Kept, *payload.File, error) {
	for _, f := range slices.Backward(s.fresh) {
		if matches(f.Kept) {
			return f.open(rawfd.Path(f.file.Fd()), false)
		}
	}
	at := slices.IndexFunc(s.list.Files, func(f listed) bool { return matches(f.Kept) })
	if at < 0 || s.target.File != nil && s.target.Name() != s.list.Folder {
		return fetch.Kept{}, nil, nil
	}
	return s.list.Files[at].open(filepath.Join(s.list.Folder, s.list.Files[at].Name), s.OnDisk())
}

// open reads a file on a disk through, since a disk can change it with no write.
func (l listed) open(path string, onDisk bool) (fetch.Kept, *payload.File, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return l.Kept, nil, nil
	} else if err != nil {
		return l.Kept, nil, err
	}
	if now, err := identify(file); err != nil || now != l.identity {
		return l.Kept, nil, errors.Join(err, file.Close())
	}
	f, err := payload.Open(file)
	sum := l.SHA256
	if err == nil && onDisk {
		sum, err = f.SHA256()
	}
	if err != nil || f.Size() != l.Size || !slices.Equal(sum, l.SHA256) {
		return l.Kept, nil, errors.Join(err, f.Close())
	}
	return l.Kept, f, nil
}

// NewDraft implements fetch.Keeper.
func (s *Stage) NewDraft() (*payload.Draft, error) {
	file, err := s.target.create()
	if err != nil {
		s.refuse(err)
		return nil, err
	}
	return payload.DraftOn(file, s.checkRoom)
}

// checkRoom leaves the free space out of its message, so that nodes say the same.
func (s *Stage) checkRoom(size int64) error {
	for _, f := range s.fresh {
		if !slices.ContainsFunc(s.list.Files, func(old listed) bool { return old.identity == f.identity }) {
			size += f.Size
		}
	}
	if size <= s.room {
		return nil
	}
	const alone = "ibboot reboot also works with nothing staged"
	fault := report.NewFault(report.TooLarge, fmt.Sprintf("staging needs at least %s, which %s does not have free", text.Size(size), s.target.Name()),
		"make room there, or name another folder with -dir", alone)
	if s.halfOfMemory {
		fault = report.NewFault(report.TooLarge, fmt.Sprintf("staging needs at least %s, which is over half of the available memory", text.Size(size)),
			"name a folder on a disk with -dir", alone)
	}
	s.refuse(fault)
	return retry.Permanent(fault)
}

// Keep implements fetch.Keeper. It does nothing before Begin.
func (s *Stage) Keep(k fetch.Kept, f *payload.File) error {
	if s.target.File == nil {
		return nil
	}
	file, err := f.Reopen()
	if err != nil {
		return err
	}
	err = file.Sync() // or a write that fails would go unseen
	id, idErr := identify(file)
	if err = errors.Join(err, idErr); err != nil {
		return errors.Join(err, file.Close())
	}
	s.fresh = slices.DeleteFunc(s.fresh, func(old *fresh) bool {
		replaced := slices.Equal(old.Request, k.Request)
		if replaced {
			err = errors.Join(err, old.file.Close())
		}
		return replaced
	})
	s.fresh = append(s.fresh, &fresh{listed{identity: id, Kept: k}, file, true})
	return err
}

// Restart implements fetch.Keeper.
func (s *Stage) Restart() {
	for _, f := range s.fresh {
		f.wanted = false
	}
}

// Commit puts the files that were kept since Begin in the place of the earlier ones.
func (s *Stage) Commit() error {
	next := list{Version: listVersion, Folder: s.target.Name()}
	for _, f := range s.fresh {
		if f.wanted {
			name, err := s.target.link(f.file)
			if err != nil {
				return err
			}
			next.Files = append(next.Files, listed{name, f.identity, f.Kept})
		}
	}
	content, err := json.Marshal(next)
	if err == nil {
		err = os.WriteFile(s.path(listName+".new"), content, 0o600)
	}
	if err == nil {
		err = os.Rename(s.path(listName+".new"), s.path(listName))
	}
	if err != nil {
		return err
	}
	earlier := s.list.Folder
	if s.list = next; earlier != next.Folder {
		err = empty(earlier)
	}
	return errors.Join(err, s.target.removeBut(next.Files))
}

// Each calls use with each staged file that no other process is using in this way.
// A process that inherits the file goes on using it. The file is closed afterwards.
func (s *Stage) Each(use func(fetch.Kept, *os.File)) error {
	for _, f := range s.list.Files {
		file, err := s.target.open(f.Name, unix.O_RDONLY)
		if err != nil {
			return err
		}
		if err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err == nil {
			use(f.Kept, file)
		} else if errors.Is(err, unix.EWOULDBLOCK) {
			err = nil
		}
		if err = errors.Join(err, file.Close()); err != nil {
			return err
		}
	}
	return nil
}

// Clear drops the stage, and any files that an earlier boot has left in dir.
func (s *Stage) Clear(dir string) error {
	left, err := s.folderIn(dir)
	if err != nil {
		return err
	}
	if err := os.Remove(s.path(listName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	staged := s.list.Folder
	s.list = list{}
	return errors.Join(empty(staged), empty(left))
}

// empty removes the staged files from a folder, if that exists.
func empty(path string) error {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	f, err := openFolder(path)
	if err != nil {
		return err
	}
	return errors.Join(f.removeBut(nil), f.Close())
}

// Close drops whatever was not committed, and unlocks the stage.
func (s *Stage) Close() (err error) {
	for _, f := range s.fresh {
		err = errors.Join(err, f.file.Close())
	}
	if s.target.File != nil {
		err = errors.Join(err, s.target.Close())
	}
	if memory := s.path(memoryName); s.list.Folder != memory {
		err = errors.Join(err, unmountMemory(memory))
	}
	return errors.Join(err, s.run.Close())
}
