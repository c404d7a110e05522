package hostd

import (
	"context"
	"fmt"
	"time"

	"github.com/belfry/belfry/hostd/catalogue"
	"github.com/belfry/belfry/hostd/config"
)

const (
	watchEvery = time.Second
	// settleTime lets an editor finish writing. Half a file can be a valid one.
	settleTime = 50 * time.Millisecond
)

// watcher notices changes to the host's file, its env files and its checkouts. It has a goroutine of its own, since
// any of them can be on a file system that hangs.
type watcher struct {
	path    string
	stamp   catalogue.Stamp
	current *catalogue.Catalogue
	fault   error // of the file as it now is
	asked   chan struct{}
}

func newWatcher(options Options) (*watcher, error) {
	w := &watcher{path: options.ConfigPath, stamp: catalogue.StampOf(options.ConfigPath), asked: make(chan struct{}, 1)}
	file := &config.File{Host: options.Config}
	var err error
	if w.path == "" {
		err = file.Check()
	} else {
		file, err = config.Load(w.path)
	}
	if err != nil {
		return nil, err
	}
	w.current = catalogue.New(file, nil)
	return w, nil
}

func (w *watcher) ask() {
	select {
	case w.asked <- struct{}{}:
	default:
	}
}

func (w *watcher) watch(ctx context.Context, changed func(*catalogue.Catalogue, error)) {
	ticker := time.NewTicker(watchEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.asked:
		case <-ticker.C:
			if (w.path == "" || catalogue.StampOf(w.path) == w.stamp) && !w.current.Stale() {
				continue
			}
			time.Sleep(settleTime)
		}
		w.current = catalogue.New(w.reread(), w.current)
		changed(w.current, w.fault)
	}
}

// reread falls back on the last good file.
func (w *watcher) reread() *config.File {
	if w.path == "" {
		return w.current.File
	}
	w.stamp = catalogue.StampOf(w.path)
	file, err := config.Load(w.path)
	if err == nil && file.ID != w.current.ID {
		err = fmt.Errorf("%s: the id cannot change while the daemon runs; put back %s, or restart", w.path, w.current.ID)
	}
	w.fault = err
	if err != nil {
		return w.current.File
	}
	return file
}

func (d *Daemon) takeReload(next *catalogue.Catalogue, fileFault error) {
	d.inbox.Put(func() {
		d.fileFault = fileFault
		if fileFault != nil {
			d.log.Error("the host's file is refused, and the last good one stays in force", "error", fileFault)
		} else {
			d.log.Info("the host's file, env files and checkouts were read again")
		}
		d.catalogue.Retire(next)
		d.useCatalogue(next)
	})
}

func (d *Daemon) useCatalogue(next *catalogue.Catalogue) {
	d.catalogue = next
	d.link.Offer(next.Offer(d.options.Version))
	for _, fault := range next.Faults {
		d.log.Warn("some work will fail to start", "error", fault)
	}
	for _, caution := range next.Cautions {
		d.log.Warn(caution.Error())
	}
}
