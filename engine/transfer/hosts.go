package transfer

import (
	"context"
	"errors"
	"sync"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/semaphore"

	"github.com/belfry/belfry/engine/storage"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/projections"
)

const (
	// Past maxWaitingBytes in all, or twice a window in one lane, a request is told to come again.
	maxWaitingBytes = 16 << 20
	// maxActive chunks are stored at once, and as many fetched. That bounds what a commit can find ahead of it on a disk or a route.
	maxActive = 4
	// maxGranted bounds the archives that are remembered as given to a dispatch.
	maxGranted = 50_000
)

var (
	errNotOwn   = errors.New("the server does not have this work as running on this host")
	errNotGiven = errors.New("they were not given to this work")
	errTooLarge = errors.New("a chunk or its list of chunks is too large")
	errBusy     = errors.New("the server has too many transfers in progress")
)

// hostServer answers hosts' requests.
type hostServer struct {
	*Service
	storing, fetching *semaphore.Weighted

	mu           sync.Mutex
	lanes        map[laneKey]lane
	waitingBytes int
	// granted spares each chunk a walk over all the steps upstream. grants counts its archives.
	granted map[events.DispatchID]map[events.DispatchID]bool
	grants  int
}

// lane has one host's requests of one direction, which are handled in order. An archive is then read as it was
// written, and NATS frees each block at its last message. It would keep a block that was read out of order.
type lane struct {
	bytes int
	// last is closed when the latest request has left.
	last chan struct{}
}

type laneKey struct {
	host  events.HostID
	fetch bool
}

// Serve answers hosts until ctx ends. It never answers a message's reply subject, which a host could aim at any stream.
func (s *Service) Serve(ctx context.Context) error {
	h := &hostServer{
		Service: s, storing: semaphore.NewWeighted(maxActive), fetching: semaphore.NewWeighted(maxActive),
		lanes: map[laneKey]lane{}, granted: map[events.DispatchID]map[events.DispatchID]bool{},
	}
	_, err := s.conn.QueueSubscribe(hostproto.AllFileRequests, "servers", func(m *nats.Msg) { h.receive(ctx, m) })
	return errors.Join(err, s.conn.Flush())
}

func (h *hostServer) receive(ctx context.Context, m *nats.Msg) {
	host := hostproto.FileSender(m.Subject)
	request, data, err := hostproto.DecodeChunk[hostproto.FileRequest](m.Data)
	if err != nil {
		h.config.Log.Debug("dropped a request for files", "host", host, "error", err)
		return
	}
	turn, leave := h.enqueue(laneKey{host, request.Fetch != nil}, max(len(m.Data), hostproto.FileWindowBytes/hostproto.MaxFileRequests))
	if turn == nil {
		h.answer(host, request, hostproto.FileAnswer{}, nil, errBusy)
		return
	}
	go func() {
		ctx, cancel := context.WithTimeout(ctx, chunkTimeout)
		defer cancel()
		project, err := h.check(ctx, host, request, data)
		<-turn
		var answer hostproto.FileAnswer
		var chunk []byte
		if err == nil {
			answer, chunk, err = h.handle(ctx, project, request, data)
		}
		leave()
		h.answer(host, request, answer, chunk, err)
	}()
}

// enqueue returns a channel that is closed when the lane's earlier requests have left it, or nil if there is no room.
func (h *hostServer) enqueue(key laneKey, size int) (turn <-chan struct{}, leave func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	l := h.lanes[key]
	if l.bytes+size > 2*hostproto.FileWindowBytes || h.waitingBytes+size > maxWaitingBytes {
		return nil, nil
	}
	if l.last == nil {
		l.last = make(chan struct{})
		close(l.last)
	}
	left := make(chan struct{})
	h.lanes[key] = lane{l.bytes + size, left}
	h.waitingBytes += size
	return l.last, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		close(left)
		h.waitingBytes -= size
		if l := h.lanes[key]; l.last == left {
			delete(h.lanes, key)
		} else {
			h.lanes[key] = lane{l.bytes - size, l.last}
		}
	}
}

func (h *hostServer) answer(host events.HostID, request hostproto.FileRequest, answer hostproto.FileAnswer, chunk []byte, err error) {
	answer.Ticket = request.Ticket
	if err != nil {
		answer.Error, answer.Retry = err.Error(), !isFinal(err)
	}
	if message, err := hostproto.EncodeChunk(answer, chunk); err == nil {
		_ = h.conn.Publish(hostproto.FileAnswerSubject(host), message) // The host asks again.
	}
}

func isFinal(err error) bool {
	for _, final := range []error{errNotOwn, errNotGiven, errTooLarge, journal.ErrFilesGone, storage.ErrNoRoomForFiles} {
		if errors.Is(err, final) {
			return true
		}
	}
	return false
}

// check returns the project that a valid request is for.
func (h *hostServer) check(ctx context.Context, host events.HostID, request hostproto.FileRequest, data []byte) (events.ProjectName, error) {
	if len(data) > hostproto.FileChunkBytes || len(request.Earlier) >= hostproto.MaxFileChunks || len(request.Pieces) > hostproto.MaxFilePieces {
		return "", errTooLarge
	}
	if project, err := h.authorize(ctx, h.config.State.ReadLocal, host, request); err == nil {
		return project, nil
	}
	// This server may not have applied the dispatch yet.
	return h.authorize(ctx, h.config.State.Read, host, request)
}

func (h *hostServer) handle(ctx context.Context, project events.ProjectName, request hostproto.FileRequest, data []byte) (answer hostproto.FileAnswer, _ []byte, err error) {
	active := h.storing
	if request.Fetch != nil {
		active = h.fetching
	}
	if err := active.Acquire(ctx, 1); err != nil {
		return answer, nil, errBusy
	}
	defer active.Release(1)
	if request.Fetch != nil {
		chunk, err := h.Stream.Get(ctx, *request.Fetch)
		if request.From <= 0 {
			answer.Size, answer.Earlier = len(chunk.Data), chunk.Earlier
		}
		piece := chunk.Data[min(max(request.From, 0), len(chunk.Data)):]
		if request.Bytes > 0 {
			piece = piece[:min(request.Bytes, len(piece))]
		}
		return answer, piece, err
	}
	for _, seq := range request.Pieces {
		piece, err := h.Stream.Get(ctx, hostproto.FileChunk{Of: request.Dispatch, Seq: seq})
		if err != nil {
			return answer, nil, err
		}
		data = append(data, piece.Data...)
		if len(data) > hostproto.FileChunkBytes {
			return answer, nil, errTooLarge
		}
	}
	answer.Seq, err = h.config.Storage.StoreChunk(ctx, project, journal.Chunk{Dispatch: request.Dispatch, Earlier: request.Earlier, Data: data})
	return answer, nil, err
}

// authorize returns the project of the request's dispatch, if that is the host's own and was given any archive that it asks for.
func (h *hostServer) authorize(
	ctx context.Context, read func(context.Context, func(*projections.State)) error, host events.HostID, request hostproto.FileRequest,
) (project events.ProjectName, refusal error) {
	err := read(ctx, func(state *projections.State) {
		step := state.StepOf(request.Dispatch)
		switch {
		case step == nil || step.Host != host:
			refusal = errNotOwn
		case request.Fetch != nil && !h.wasGiven(step, request.Fetch.Of):
			refusal = errNotGiven
		default:
			project = step.Run().Project
		}
	})
	return project, errors.Join(err, refusal)
}

func (h *hostServer) wasGiven(step *projections.Step, archive events.DispatchID) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	given := h.granted[step.Dispatch]
	if given == nil {
		if h.grants > maxGranted {
			h.grants = 0
			clear(h.granted)
		}
		given = map[events.DispatchID]bool{}
		for _, files := range step.UpstreamFiles() {
			given[files.Dispatch] = true
		}
		h.granted[step.Dispatch] = given
		h.grants += len(given) + 16 // The map itself takes as much as several entries.
	}
	return given[archive]
}
