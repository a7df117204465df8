package memdisk

import (
	"cmp"
	"strconv"
	"strings"
)

func findInTar(d *image, name string) (File, bool) {
	const block, sizeAt, typeAt, magicAt, folderAt = 512, 124, 156, 257, 345
	longName := ""
	for at := int64(0); at < d.Size(); {
		header := d.read(at, block)
		if !header.has(magicAt, "ustar") {
			break
		}
		size, kind := d.parse(header.text(sizeAt, 12), 8), header[typeAt]
		content := at + block
		if at = content + roundUp(size, block); kind == 'L' { // GNU's name for the next member
			longName = d.read(content, size).text(0, size)
			continue
		}
		member := header.text(0, 100)
		if header.has(magicAt, "ustar\x00") {
			member = header.text(folderAt, 155) + "/" + member
		}
		member, longName = cmp.Or(longName, member), ""
		if f, found := d.member(member, name, kind == '5', content, size); found {
			return f, d.notLink(kind == '1' || kind == '2')
		}
	}
	return File{}, false
}

func findInCPIO(d *image, name string) (File, bool) {
	const headerSize, modeAt, sizeAt, nameSizeAt, folder, link = 110, 14, 54, 94, 0o04, 0o12
	for at := int64(0); d.err == nil; {
		header := d.read(at, headerSize)
		field := func(offset int64) int64 { return d.parse(header.text(offset, 8), 16) }
		member := d.read(at+headerSize, field(nameSizeAt)).text(0, maxRead)
		if member == "TRAILER!!!" {
			break
		}
		content, kind := roundUp(at+headerSize+field(nameSizeAt), 4), field(modeAt)>>12
		if f, found := d.member(member, name, kind == folder, content, field(sizeAt)); found {
			return f, d.notLink(kind == link)
		}
		at = roundUp(content+field(sizeAt), 4)
	}
	return File{}, false
}

// member returns what an archive's member shows of a name. A folder need not be listed.
func (d *image) member(member, name string, isDir bool, content, size int64) (_ File, found bool) {
	if member = clean(member); member == name && !isDir {
		return File{Size: size, Content: d.section(content, size)}, true
	}
	return File{IsDir: true}, strings.HasPrefix(member+"/", name+"/")
}

func (d *image) parse(digits string, base int) int64 {
	n, err := strconv.ParseUint(strings.TrimSpace(digits), base, 40)
	if !d.check(err == nil) {
		return 0
	}
	return int64(n)
}
