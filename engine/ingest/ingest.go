// Package ingest takes in what comes from outside without a token: webhooks, monitors' pings and NATS messages.
// It verifies them, stores large bodies, and has the leader record each exactly once.
package ingest

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/belfry/belfry/engine/node"
	"github.com/belfry/belfry/events"
)

// Requests a second, on one server.
const (
	webhooksPerProject = 50_000
	pingsPerMonitor    = 100
	// refusalsPerAddress only changes the answer to a bad request. A good one from the same address is still taken.
	refusalsPerAddress = 100
)

// Service takes webhooks and pings on one server. It is safe for concurrent use.
type Service struct {
	node    *node.Node
	uploads uploads
	memory  memory

	webhooks rate[events.ProjectName]
	pings    rate[events.ScheduleID]
	refusals rate[string]
}

// New starts nothing.
func New(n *node.Node) *Service {
	return &Service{node: n, uploads: uploads{dir: n.Dir(), room: func() int64 { return uploadRoom(n.Storage().Disk()) }}}
}

func busy(rule string, args ...any) error {
	return events.Problemf(events.Busy, "", rule, args...).Try("send it again later")
}

// rate counts requests by key, within the present second. So it holds no more keys than come in a second.
type rate[Key comparable] struct {
	mu     sync.Mutex
	second int64
	counts map[Key]int
}

func (r *rate[Key]) allow(key Key, now time.Time, perSecond int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.counts == nil || now.Unix() != r.second {
		r.second, r.counts = now.Unix(), map[Key]int{}
	}
	r.counts[key]++
	return r.counts[key] <= perSecond
}

const (
	projectMemory = 32 << 20
	serverMemory  = 3 * projectMemory
	memoryTimeout = 10 * time.Second
)

// memory bounds the bodies that verified requests hold. Its zero value is ready.
type memory struct {
	// semaphores has one for each project, and under the empty name, the server's.
	semaphores sync.Map
}

func (m *memory) semaphore(project events.ProjectName, size int64) *semaphore.Weighted {
	found, known := m.semaphores.Load(project)
	if !known {
		found, _ = m.semaphores.LoadOrStore(project, semaphore.NewWeighted(size))
	}
	return found.(*semaphore.Weighted)
}

func (m *memory) reserve(ctx context.Context, project events.ProjectName, bytes int64) (release func(), _ error) {
	own, all := m.semaphore(project, projectMemory), m.semaphore("", serverMemory)
	ctx, cancel := context.WithTimeout(ctx, memoryTimeout)
	defer cancel()
	if own.Acquire(ctx, bytes) != nil {
		return nil, busy("project %s has too many requests in progress", project)
	}
	if all.Acquire(ctx, bytes) != nil {
		own.Release(bytes)
		return nil, busy("the server has too many requests in progress")
	}
	return func() { all.Release(bytes); own.Release(bytes) }, nil
}
