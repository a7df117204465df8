package ibboot

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/fetch/trust"
	"github.com/ibboot/ibboot/internal/handoff"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/rootimage"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
)

// wantsRootImage reads the option root-image.
func wantsRootImage(cfg Config) (bool, error) {
	switch cfg.RootImage {
	case "", "auto": // from one server, the initrd's own download is quicker
		return cfg.Swarm != "" || len(cfg.Mirrors) > 0, nil
	case "on", "off":
		return cfg.RootImage == "on", nil
	}
	return false, fmt.Errorf("root-image is %.64q, which is none of auto, on and off", cfg.RootImage)
}

// addRootImage fetches the root image that the command line names, and puts it
// into the initrd. If that fails, the entry stays as it was, and its initrd
// downloads the image. Only a failed check or a change on the server is an error.
func (b boot) addRootImage(ctx context.Context, entry payload.Entry) (payload.Entry, error) {
	if !b.rootImage || len(entry.Initrds) == 0 {
		return entry, nil
	}
	images := rootimage.Find(entry)
	i := slices.IndexFunc(images, rootimage.Image.CanPassOn)
	if i < 0 {
		for _, image := range images {
			b.status.Printf("the initrd will download the root image itself, since ibboot cannot pass on that of %s", image.Argument)
		}
		return entry, nil
	}
	if handoff.Squash.In(ctx, entry.Initrds) == handoff.Yes {
		b.leaveRootImage(report.NewFault(noRootImage, "the initrd is squashed, which hides any file that is added", "build it without dracut's squash module"))
		return entry, nil
	}
	defer b.status.Enter(report.Kexec)
	with, err := b.withRootImage(ctx, entry, images[i])
	if err == nil {
		b.status.Printf("the root image of %s goes into the initrd", images[i].Argument)
		return with, nil
	}
	b.status.Warn(with.CloseExcept(entry))
	if ctx.Err() != nil || errs.Has[*fetch.RestartError](err) || b.distrusts(err) {
		return entry, env.Abort(err)
	}
	b.downloads.Forget(images[i].URLs...)
	if errors.Is(err, fetch.ErrNotFound) {
		err = report.NewFault(noRootImage, text.OneLine(err), "put the image on the server, or correct "+images[i].Argument)
	}
	b.leaveRootImage(err)
	return entry, nil
}

// distrusts reports whether a root image has failed a check. One that is fetched only
// to be staged may lack a signature, since a boot would not have asked for any.
func (b boot) distrusts(err error) bool {
	if why, ok := errors.AsType[*trust.Error](err); ok && why.Unsigned && b.cfg.restaging != nil && b.cfg.restaging.extraRootImage {
		return false
	}
	return errs.Has[*fetch.SignatureError](err) || report.Explain(err).Code == report.BadSignature
}

func (b boot) leaveRootImage(why error) {
	fault := report.Explain(why)
	b.status.WarnOf(report.NewFault(fault.Code, "the initrd will download the root image itself, since "+fault.Cause, fault.Next...))
}

// handOverRoom is what the hand-over may still add to the initrd.
const handOverRoom = 16 << 20

func (b boot) withRootImage(ctx context.Context, entry payload.Entry, image rootimage.Image) (payload.Entry, error) {
	size, err := payload.JoinedSize(entry.Initrds)
	if err != nil {
		return entry, err
	}
	request := fetch.Request{Optional: true, Beside: size + entry.Kernel.Size() + handOverRoom}
	file, err := b.downloads.Get(ctx, image.URLs[0], request)
	for _, u := range image.URLs[1:] {
		if errs.Has[*fetch.StatusError](err) {
			file, err = b.downloads.Get(ctx, u, request)
		}
	}
	if err != nil {
		return entry, err
	}
	if info := file.Inspect(); info.Kind.IsText() {
		err := report.NewFault(noRootImage, fmt.Sprintf("%s is %v", fetch.Redact(file.URL), info), "check the URL, and the server's log")
		return entry, errors.Join(err, file.Close())
	}
	parts, err := image.Parts(file)
	entry.Initrds = slices.Concat(entry.Initrds, parts)
	if err != nil {
		return entry, errors.Join(err, file.Close())
	}
	return entry, nil
}
