package storage

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/belfry/belfry/engine/doctor"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/fsutil"
)

// Shed is all that this server has dropped for room, of one kind and project.
type Shed struct {
	Kind Kind `json:"kind"`
	// Project is events.FleetToken for data of no known project.
	Project events.ProjectName `json:"project"`
	Bytes   int64              `json:"bytes"`
	Last    time.Time          `json:"last_at"`
}

// Shed lists what has been shed, most first.
func (s *Storage) Shed() []Shed { return s.shed.list() }

const (
	shedFile = "shed.json"
	// shedWarning is how long doctor warns after something was shed.
	shedWarning = 24 * time.Hour
)

// shedLog keeps the totals, also across a restart.
type shedLog struct {
	mu      sync.Mutex
	totals  []Shed
	unsaved bool
}

func (l *shedLog) load(dir string) {
	text, _ := os.ReadFile(filepath.Join(dir, shedFile))
	_ = events.Unmarshal(text, &l.totals) // Without the file, the totals start from zero.
}

func (l *shedLog) save(dir string, log *slog.Logger) {
	l.mu.Lock()
	unsaved := l.unsaved
	l.unsaved = false
	l.mu.Unlock()
	if !unsaved {
		return
	}
	text, err := events.Marshal(l.list())
	if err == nil {
		err = fsutil.WriteFile(filepath.Join(dir, shedFile), text)
	}
	if err != nil {
		log.Warn("cannot save the totals of what was shed", "error", err)
	}
}

func (l *shedLog) add(shed Shed) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unsaved, shed.Project = true, cmp.Or(shed.Project, events.FleetToken)
	for i, total := range l.totals {
		if total.Kind == shed.Kind && total.Project == shed.Project {
			l.totals[i].Bytes, l.totals[i].Last = total.Bytes+shed.Bytes, shed.Last
			return
		}
	}
	l.totals = append(l.totals, shed)
}

func (l *shedLog) list() []Shed {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.SortedFunc(slices.Values(l.totals), func(a, b Shed) int { return cmp.Compare(b.Bytes, a.Bytes) })
}

func (l *shedLog) checks(now time.Time) []doctor.Check {
	const listed = 5
	var recent []string
	for _, shed := range l.list() {
		if now.Sub(shed.Last) < shedWarning {
			owner := "project " + string(shed.Project)
			if shed.Project == events.FleetToken {
				owner = "no known project"
			}
			recent = append(recent, fmt.Sprintf("%s of %s of %s, last at %s", doctor.Size(shed.Bytes), shed.Kind, owner, shed.Last.UTC().Format(time.RFC3339)))
		}
	}
	if len(recent) == 0 {
		return nil
	}
	if len(recent) > listed {
		recent = append(recent[:listed], fmt.Sprintf("and %d more", len(recent)-listed))
	}
	return []doctor.Check{doctor.Warn(doctor.Shed, "dropped for room so far: %s", strings.Join(recent, "; ")).
		Try("have those runs print less or leave fewer files, or give the server more disk (or a higher --max-disk)")}
}
