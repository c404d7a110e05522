package mcp

import (
	"context"
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/belfry/belfry/cmd/belfry/internal/follow"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// MaxLogBytes is how much of a run's output one answer holds.
const MaxLogBytes = 16 << 10

type logsArguments struct {
	Name   string        `json:"name" minLength:"1" doc:"A run's id, or a schedule's name for its latest run"`
	Step   events.StepID `json:"step,omitempty" doc:"Only this step's output"`
	Offset *int64        `json:"offset,omitempty" minimum:"0" doc:"Read from this byte; default the last 16 KiB"`
}

// excerpt says which part of a run's output follows it.
type excerpt struct {
	Run        events.RunID  `json:"run_id"`
	Status     events.Status `json:"status"`
	Offset     int64         `json:"offset"`
	NextOffset int64         `json:"next_offset"`
	More       bool          `json:"more"`
}

func (p Project) logs(ctx context.Context, in logsArguments) ([]string, error) {
	subject, err := follow.Logs{API: p.API, Project: p.Name}.Find(ctx, in.Name)
	if err != nil {
		return nil, err
	}
	if subject.Run.ID == "" {
		return []string{"The schedule has not run yet."}, nil
	}
	kept := window{start: wire.OrZero(in.Offset), slides: in.Offset == nil}
	err = p.API.CopyLogs(ctx, &kept, p.Name, subject.Run.ID, wire.LogQuery{Step: in.Step, Offset: kept.start})
	more := errors.Is(err, errWindowFull)
	if more {
		err = nil
	}
	texts, err := asJSON(excerpt{subject.Run.ID, subject.Run.Status, kept.start, kept.start + int64(len(kept.data)), more}, err)
	if len(kept.data) > 0 {
		texts = append(texts, strings.ToValidUTF8(string(kept.data), "\uFFFD"))
	}
	return texts, err
}

// window keeps the first MaxLogBytes written to it, or if it slides, the last. It cuts between characters.
type window struct {
	data   []byte
	start  int64
	slides bool
}

var errWindowFull = errors.New("the window is full")

func (w *window) Write(p []byte) (int, error) {
	w.data = append(w.data, p...)
	over := len(w.data) - MaxLogBytes
	switch {
	case over <= 0:
	case w.slides:
		cut := w.boundary(over, 1)
		w.data, w.start = w.data[cut:], w.start+int64(cut)
	default:
		w.data = w.data[:w.boundary(MaxLogBytes, -1)]
		return 0, errWindowFull
	}
	return len(p), nil
}

// boundary moves from at, in the direction of step, to the start of a character.
func (w *window) boundary(at, step int) int {
	for moved := 1; moved < utf8.UTFMax && !utf8.RuneStart(w.data[at]); moved++ {
		at += step
	}
	return at
}
