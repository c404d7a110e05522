package console

import (
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections/history"
)

// outputPanel says what a page's panel of output shows.
type outputPanel struct {
	wire.LogQuery
	// Page is the path of the run or the card, and File the name to download it under.
	Page, File string
	// Find is what its search starts with.
	Find string
	// Version changes when output that had ended must be read again.
	Version string
}

// outputShown is how much of the end of the output a page starts with.
const outputShown = 512 << 10

func (v *visit) output() error {
	return v.sendOutput(op.GetRunLogs.Route, op.Path{Project: v.project, Run: v.runID()})
}

func (v *visit) cardOutput() error { return v.sendOutput(op.GetCardLogs.Route, v.cardPath()) }

// sendOutput sends the bytes as they were printed, or with "lines", follows them as JSON Lines of outputUpdate.
func (v *visit) sendOutput(route *op.Route, path op.Path) error {
	f := v.form
	query := wire.LogQuery{Step: textOf[events.StepID](f, "step"), Attempt: f.number("attempt"), Follow: f.checked("follow"), Offset: int64(f.number("offset"))}
	if f.err != nil {
		return f.err
	}
	call := op.Call{Route: route, Path: path, In: &query}
	if !f.checked("lines") {
		return v.session.Stream(v.ctx, v.w, call)
	}
	w := &updateWriter{ResponseWriter: v.w, transcript: newTranscript(v.Zone, f.values.Get("find"), query.Offset > 0)}
	defer w.stop()
	err := v.session.Stream(v.ctx, w, call)
	if err == nil {
		w.send(true)
	}
	return err
}

// Output is gathered for updateGap, and longer after a large update, which takes a browser time to lay out.
const updateGap, gapPerLine = 100 * time.Millisecond, 100 * time.Microsecond

// updateWriter takes output, and sends the changes to its transcript.
type updateWriter struct {
	http.ResponseWriter
	mu         sync.Mutex
	transcript *transcript
	// An update is due from a write until the next is sent, and none is sent once it has stopped.
	due, stopped bool
	linesSent    int
}

func (w *updateWriter) SetOrigin(origin history.Origin) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.transcript.origin = origin
}

func (w *updateWriter) Write(text []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(text) > 0 {
		w.transcript.write(text)
	}
	if !w.due {
		w.due = true
		time.AfterFunc(updateGap+time.Duration(w.linesSent)*gapPerLine, func() { w.send(false) })
	}
	return len(text), nil
}

// Flush leaves the sending to the timer.
func (w *updateWriter) Flush() {}

func (w *updateWriter) send(ended bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped {
		return
	}
	update := w.transcript.update()
	update.Ended, w.stopped, w.due, w.linesSent = ended, ended, false, len(update.Lines)
	encoder := json.NewEncoder(w.ResponseWriter)
	encoder.SetEscapeHTML(false)
	// A client that has gone ends the request's context, and so the stream.
	_ = encoder.Encode(update)
	_ = http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *updateWriter) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopped = true
}
