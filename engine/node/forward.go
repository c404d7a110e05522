package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats.go"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
)

// A command or its answer may be larger than a NATS message, so each travels in numbered parts.
const (
	partHeader  = "Belfry-Part"
	moreHeader  = "Belfry-More"
	partSize    = 512 << 10
	partTimeout = time.Minute
	maxParts    = 256

	// noResponders is the status with which NATS answers a request that nobody took.
	noResponders = "503"
)

func commandSubject(node events.NodeName) string { return "belfry.node.command." + string(node) }

// forwarder sends commands to the leader, and on the leader answers them.
type forwarder struct {
	node      *Node
	answering atomic.Int32

	// Answers come to inbox and a command's number. A subscription for each would have to be announced to every server.
	inbox   string
	sent    atomic.Uint64
	waiting sync.Map // a reply subject's chan *nats.Msg
}

type forwarded struct {
	By events.Actor `json:"by"`
	decide.Forwarded
}

func sendParts(conn *nats.Conn, subject, reply string, whole []byte) error {
	rest := s2.Encode(nil, whole)
	for number := 0; len(rest) > 0; number++ {
		m := nats.NewMsg(subject)
		m.Reply, m.Data = reply, rest[:min(len(rest), partSize)]
		m.Header.Set(partHeader, strconv.Itoa(number))
		rest = rest[len(m.Data):]
		if len(rest) > 0 {
			m.Header.Set(moreHeader, "true")
		}
		if err := conn.PublishMsg(m); err != nil {
			return err
		}
	}
	return nil
}

type assembly struct {
	parts int
	data  []byte
	began time.Time
}

// add returns the whole once it has the last part.
func (a *assembly) add(m *nats.Msg) (whole []byte, err error) {
	if m.Header.Get(partHeader) != strconv.Itoa(a.parts) {
		return nil, errors.New("a part was lost on the way")
	}
	a.parts, a.data = a.parts+1, append(a.data, m.Data...)
	if m.Header.Get(moreHeader) != "" {
		return nil, nil
	}
	return s2.Decode(nil, a.data)
}

// answer is a leader's reply to a forwarded command.
type answer struct {
	Result  []byte          `json:"result,omitempty"`
	Problem *events.Problem `json:"problem,omitempty"`
	// Again means that nothing was done, and the command should go to the next leader.
	Again bool `json:"again,omitempty"`
	// Busy means that nothing was done, because the project has too many commands waiting.
	Busy bool `json:"busy,omitempty"`
	// Unknown means that the command may have been recorded.
	Unknown bool   `json:"unknown,omitempty"`
	Error   string `json:"error,omitempty"`
	// Seq is a commit that has the command's effect.
	Seq uint64 `json:"seq,omitempty"`
}

func (a answer) err() error {
	switch {
	case a.Problem != nil:
		return a.Problem
	case a.Again:
		return errNotLeading
	case a.Busy:
		return errBusy
	case a.Unknown:
		return ErrOutcomeUnknown
	case a.Error != "":
		return errors.New(a.Error)
	}
	return nil
}

// forward has the leader decide a command. It returns errNotLeading if it is safe to try again.
func forward[R any](ctx context.Context, n *Node, leader *leadership, by events.Actor, command decide.Command[R]) (answer R, err error) {
	body, err := decide.Forward(command)
	if err == nil && slices.ContainsFunc(n.peers.live(), func(p Peer) bool { return p.Name == leader.node && p.Generation <= 2 }) {
		err = checkForGeneration2(body.Name, command)
	}
	if err != nil {
		return answer, err
	}
	encoded, err := n.forwarder.send(ctx, leader, forwarded{by, body})
	if err == nil {
		err = events.Unmarshal(encoded, &answer)
	}
	return answer, err
}

// send returns the encoded answer.
func (f *forwarder) send(ctx context.Context, leader *leadership, command forwarded) ([]byte, error) {
	encoded, err := events.Marshal(command)
	if err != nil {
		return nil, err
	}
	n, replies := f.node, make(chan *nats.Msg, maxParts)
	inbox := f.inbox + strconv.FormatUint(f.sent.Add(1), 10)
	f.waiting.Store(inbox, replies)
	defer f.waiting.Delete(inbox)
	if sendParts(n.config.Conn, commandSubject(leader.node), inbox, encoded) != nil {
		return nil, errNotLeading
	}
	var reply assembly
	var whole []byte
	for whole == nil {
		// Once another has been elected, an answer that has not come is not coming.
		deposed := n.replica.leader.Load().term != leader.term
		select {
		case m := <-replies:
			if m.Header.Get("Status") == noResponders {
				return nil, errNotLeading
			}
			whole, err = reply.add(m)
			if err != nil {
				return nil, ErrOutcomeUnknown
			}
		case <-time.After(stallLimit):
			if deposed {
				return nil, ErrOutcomeUnknown
			}
		case <-ctx.Done():
			return nil, ErrOutcomeUnknown
		}
	}
	var a answer
	if err := events.Unmarshal(whole, &a); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
	}
	// Reads check for themselves, so this wait only makes a revoked token fail here at once.
	n.replica.learn(a.Seq)
	wait, cancel := context.WithTimeout(ctx, stallLimit)
	defer cancel()
	_ = n.replica.applied.Wait(wait, a.Seq)
	return a.Result, a.err()
}

func (f *forwarder) takeReply(m *nats.Msg) {
	if replies, waits := f.waiting.Load(m.Subject); waits {
		select {
		case replies.(chan *nats.Msg) <- m:
		default: // The sender finds that a part is missing.
		}
	}
}

func (f *forwarder) serve() error {
	if err := subscribe(f.node.life, f.node.config.Conn, f.inbox+"*", f.takeReply); err != nil {
		return err
	}
	arriving := map[string]*assembly{}
	return subscribe(f.node.life, f.node.config.Conn, commandSubject(f.node.config.Name), func(m *nats.Msg) {
		for reply, stale := range arriving {
			if time.Since(stale.began) > partTimeout {
				delete(arriving, reply)
			}
		}
		if arriving[m.Reply] == nil {
			arriving[m.Reply] = &assembly{began: time.Now()}
		}
		command, err := arriving[m.Reply].add(m)
		if command != nil || err != nil {
			delete(arriving, m.Reply)
		}
		if command != nil {
			f.answering.Add(1)
			go func() {
				defer f.answering.Add(-1)
				f.answer(m.Reply, command)
			}()
		}
	})
}

func (f *forwarder) answer(reply string, command []byte) {
	result, err := f.decide(command)
	a := answer{Result: result, Seq: f.node.replica.applied.Get(), Busy: errors.Is(err, errBusy), Unknown: errors.Is(err, ErrOutcomeUnknown)}
	a.Problem, _ = errors.AsType[*events.Problem](err)
	a.Again = errors.Is(err, errNotLeading) || errors.Is(err, ErrUnavailable) && !a.Busy
	if err != nil {
		a.Error = err.Error()
	}
	encoded, err := events.Marshal(a)
	if err == nil {
		err = sendParts(f.node.config.Conn, reply, "", encoded)
	}
	if err != nil {
		f.node.log.Warn("cannot answer a command from another server", "error", err)
	}
}

func (f *forwarder) decide(encoded []byte) ([]byte, error) {
	var received forwarded
	if err := events.Unmarshal(encoded, &received); err != nil {
		return nil, fmt.Errorf("read a command from another server: %w", err)
	}
	if !f.node.replica.leader.Load().mine {
		return nil, errNotLeading
	}
	command, err := received.Decode(f.node.config.Engine.DefaultZone, f.node.Now())
	if err != nil {
		return nil, err
	}
	ctx, done := f.node.withTimeout(f.node.life)
	defer done()
	result, err := f.node.loop.submit(ctx, received.By, command)
	if err != nil {
		return nil, err
	}
	return events.Marshal(result)
}

// drain waits briefly for the answers to commands that have been decided.
func (f *forwarder) drain() {
	for waited := 0; f.answering.Load() > 0 && waited < 100 && timing.Sleep(f.node.life, 5*time.Millisecond); waited++ {
	}
}
