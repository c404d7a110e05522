package node

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats.go"

	"github.com/belfry/belfry/events"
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

func (n *Node) sendParts(subject, reply string, whole []byte) error {
	rest := s2.Encode(nil, whole)
	for number := 0; len(rest) > 0; number++ {
		m := nats.NewMsg(subject)
		m.Reply, m.Data = reply, rest[:min(len(rest), partSize)]
		m.Header.Set(partHeader, strconv.Itoa(number))
		if rest = rest[len(m.Data):]; len(rest) > 0 {
			m.Header.Set(moreHeader, "true")
		}
		if err := n.config.Conn.PublishMsg(m); err != nil {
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
	case a.Unknown:
		return ErrOutcomeUnknown
	case a.Error != "":
		return errors.New(a.Error)
	}
	return nil
}

// forward has another node run an encoded command. It returns errNotLeading if it is safe to try again.
func (n *Node) forward(ctx context.Context, leader *leadership, command []byte) ([]byte, error) {
	replies := make(chan *nats.Msg, maxParts)
	inbox, err := n.config.Conn.ChanSubscribe(n.config.Conn.NewInbox(), replies)
	if err != nil {
		return nil, errNotLeading
	}
	defer inbox.Unsubscribe() //nolint:errcheck // It fails only on a closed connection.
	if n.sendParts(commandSubject(leader.node), inbox.Subject, command) != nil {
		return nil, errNotLeading
	}
	var reply assembly
	var whole []byte
	for whole == nil {
		// Once another has been elected, an answer that has not come is not coming.
		deposed := n.leader.Load().term != leader.term
		select {
		case m := <-replies:
			if m.Header.Get("Status") == noResponders {
				return nil, errNotLeading
			}
			if whole, err = reply.add(m); err != nil {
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
	n.learn(a.Seq)
	wait, cancel := context.WithTimeout(ctx, stallLimit)
	defer cancel()
	_ = n.applied.reach(wait, a.Seq)
	return a.Result, a.err()
}

func (n *Node) serveForwarded() error {
	arriving := map[string]*assembly{}
	return n.subscribe(n.life, commandSubject(n.config.Name), func(m *nats.Msg) {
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
			n.answering.Add(1)
			go func() {
				defer n.answering.Add(-1)
				n.answerForwarded(m.Reply, command)
			}()
		}
	})
}

func (n *Node) answerForwarded(reply string, command []byte) {
	ctx, done := n.patient(n.life)
	defer done()
	result, err := n.runForwarded(ctx, command)
	a := answer{Result: result, Seq: n.applied.get()}
	a.Problem, _ = errors.AsType[*events.Problem](err)
	a.Again = errors.Is(err, errNotLeading) || errors.Is(err, ErrUnavailable)
	if a.Unknown = errors.Is(err, ErrOutcomeUnknown); err != nil {
		a.Error = err.Error()
	}
	encoded, err := events.Marshal(a)
	if err == nil {
		err = n.sendParts(reply, "", encoded)
	}
	if err != nil {
		n.log.Warn("cannot answer a command from another server", "error", err)
	}
}
