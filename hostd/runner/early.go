package runner

import "time"

// early is a start that waits for its due time.
type early struct {
	at    time.Time
	start func()
}

// onTime starts work at once, unless it came ahead of its due time. A burst shares one timer.
func (r *Runner) onTime(w *run, start func()) {
	if !w.begun.After(time.Now()) {
		start()
		return
	}
	if r.early = append(r.early, early{w.begun, start}); len(r.early) == 1 {
		r.startEarly()
	}
}

func (r *Runner) startEarly() {
	for now := time.Now(); len(r.early) > 0; r.early = r.early[1:] {
		if next := r.early[0]; next.at.After(now) {
			time.AfterFunc(time.Until(next.at), func() { r.daemon.Post(r.startEarly) })
			return
		}
		r.early[0].start()
	}
	r.early = nil
}
