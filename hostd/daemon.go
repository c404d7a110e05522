// Package hostd is the daemon that runs work on a host.
//
// One goroutine owns the state and works in rounds: take everything that has happened, decide, commit the ledger
// once, and only then start work and send reports. A lone dispatch so waits for one fsync, and a burst shares it.
package hostd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/hostd/catalogue"
	"github.com/belfry/belfry/hostd/config"
	"github.com/belfry/belfry/hostd/control"
	"github.com/belfry/belfry/hostd/runner"
	"github.com/belfry/belfry/hostd/store"
	"github.com/belfry/belfry/hostd/transfer"
	"github.com/belfry/belfry/hostd/uplink"
	"github.com/belfry/belfry/internal/async"
	"github.com/belfry/belfry/internal/fsutil"
)

// Connection says how a host reaches its servers.
type Connection = uplink.Connection

// Options describe a daemon.
type Options struct {
	Dir string
	// ConfigPath is the host's file, which is read again whenever it changes. If it is empty, Config is used.
	ConfigPath string
	Config     config.Host
	// MaxOutbox, if set, lowers max_outbox, for a host that shares a small disk with a server.
	MaxOutbox  config.Size
	Connection Connection
	Version    string
	Log        *slog.Logger
	// Now is the clock that host schedules follow; by default the system's.
	Now func() time.Time
	// Zone is the one that their crons are read in; by default the local one.
	Zone *time.Location
}

// Daemon is a host.
type Daemon struct {
	options  Options
	id       events.HostID
	log      *slog.Logger
	dialer   *uplink.Dialer
	lock     io.Closer
	listener net.Listener
	inbox    *async.Mailbox[func()]
	outgoing *async.Mailbox[[]byte]
	watcher  *watcher
	ready    chan struct{}
	done     chan struct{}

	// The rest belongs to the loop.
	catalogue    *catalogue.Catalogue
	fileFault    error
	store        *store.Store
	spool        *uplink.Spool
	link         *uplink.Link
	runner       *runner.Runner
	clock        uplink.Clock
	effects      []func() // wait for the next commit
	dataLost     error    // why the ledger is no longer on disk
	tempOutput   string   // holds the spool from then on
	diskFault    error
	firingSince  time.Time // since when ticks may fire
	heardAt      time.Time
	trouble      string // why the engine is out of reach, as last logged
	removed      bool   // from the fleet, and not accepted since
	askRemovalAt time.Time
	unsheddable  int64 // what shedding last left in the outbox
	holdingFrom  time.Time
	burstAt      time.Time
	joiner       hostproto.Joiner
	stopping     *shutdown
}

// Open takes the data directory and reads the host's file and ledger. The caller must go on to Run.
func Open(options Options) (_ *Daemon, err error) {
	d := &Daemon{
		options: options, log: cmp.Or(options.Log, slog.Default()), inbox: async.NewMailbox[func()](), outgoing: async.NewMailbox[[]byte](),
		ready: make(chan struct{}), done: make(chan struct{}),
	}
	d.options.Zone = cmp.Or(options.Zone, time.Local)
	if d.options.Now == nil {
		d.options.Now = time.Now
	}
	d.watcher, err = newWatcher(options)
	if err != nil {
		return nil, err
	}
	d.id = d.watcher.current.ID
	d.dialer, err = options.Connection.Dialer()
	if err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(options.Dir)
	err = cmp.Or(err, os.MkdirAll(dir, 0o700))
	if err != nil {
		return nil, err
	}
	d.lock, err = control.Lock(dir)
	if err != nil {
		return nil, err
	}
	if err := d.openState(dir); err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

func (d *Daemon) openState(dir string) (err error) {
	// Under another id the same directory is another host, with none of this one's schedules or results.
	ledgerDir := filepath.Join(dir, "ledger-"+string(d.id))
	d.store, err = store.Open(ledgerDir, d.options.Zone, d.log)
	if err != nil {
		return err
	}
	d.spool, err = uplink.OpenSpool(filepath.Join(ledgerDir, "output"))
	if err != nil {
		return err
	}
	d.listener, err = fsutil.ListenSocket(control.Socket(dir))
	if err != nil {
		d.listener = nil
		return err
	}
	d.link = uplink.New(d.store.Identity.Ledger, d.store.Identity.Boot, d.store.State, d.spool)
	d.useCatalogue(d.watcher.current)
	d.runner, err = runner.New(dir, (*loop)(d), d.store.State, d.link, d.catalogue.Masker, d.log)
	if err != nil {
		return err
	}
	d.runner.Files, err = transfer.New(filepath.Join(dir, "files"), d.id, d.dialer)
	return err
}

// ID is the id in the host's file.
func (d *Daemon) ID() events.HostID { return d.id }

// Ready is closed once an engine has taken the host's offer.
func (d *Daemon) Ready() <-chan struct{} { return d.ready }

// Reload reads the host's file now, without waiting for a change to be noticed.
func (d *Daemon) Reload() { d.watcher.ask() }

// Run serves until ctx ends or the daemon is told to stop. Processes that are still running then go on, and the next
// daemon adopts them.
func (d *Daemon) Run(ctx context.Context) error {
	background, stop := context.WithCancel(context.Background())
	sent := make(chan error, 1)
	go func() { sent <- d.runConnection(background) }()
	go d.watcher.watch(background, d.takeReload)
	go control.Serve(d.listener, d.answer)
	defer context.AfterFunc(ctx, func() { d.inbox.Put(func() { d.beginShutdown(false) }) })()

	d.runRounds()
	stop()
	d.outgoing.Close()
	err := errors.Join(d.dataLost, d.close())
	select {
	case failure := <-sent:
		return errors.Join(err, failure)
	case <-time.After(time.Second): // It is dialling a server that does not answer.
		return err
	}
}

// runConnection connects and sends, off the loop, so that no state of the network can delay a fire.
func (d *Daemon) runConnection(ctx context.Context) error {
	conn, err := d.dialer.Dial(ctx, d.id, uplink.Handlers{
		Order:     func(order *hostproto.HostOrder, slow bool) { d.inbox.Put(func() { d.handleOrder(order, slow) }) },
		Receipt:   func(receipt *hostproto.Receipt) { d.inbox.Put(func() { d.link.Receipt(receipt, time.Now()) }) },
		Connected: func() { d.inbox.Put(d.link.Reconnected) },
		Trouble:   func(err error) { d.inbox.Put(func() { d.connectionFailed(err) }) },
	})
	if errors.Is(err, context.Canceled) {
		return nil
	} else if err != nil {
		d.inbox.Put(func() { d.beginShutdown(false) })
		return fmt.Errorf("connect: %w", err)
	}
	defer conn.Close()
	subject := hostproto.MessageSubject(d.id)
	for waiting := range d.outgoing.Batches() {
		for _, frame := range waiting {
			// The link sends again what is lost while the connection is down.
			if err := conn.Publish(subject, frame); err != nil && conn.IsConnected() {
				d.inbox.Put(func() { d.noteTrouble(err.Error()) })
			}
		}
	}
	return nil
}

func (d *Daemon) close() (err error) {
	close(d.done)
	d.inbox.Close()
	if d.listener != nil {
		d.listener.Close()
	}
	if d.runner != nil {
		d.runner.Close()
		d.runner.Files.Close()
		d.link.Close()
		d.catalogue.Retire(nil)
	}
	if d.spool != nil {
		d.spool.Close()
	}
	if d.store != nil {
		err = d.store.Close()
	}
	return errors.Join(err, os.RemoveAll(d.tempOutput), d.lock.Close())
}
