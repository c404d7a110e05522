package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/cmd/belfry/internal/remote"
	"github.com/belfry/belfry/engine/server"
	"github.com/belfry/belfry/hostd"
	"github.com/belfry/belfry/hostd/config"
)

func init() { addCommand(groupFleet, devCommand) }

func devCommand() *cobra.Command {
	settings := server.Config{KeepAdminToken: true, Unannounced: true, AllowLoopback: true}
	var hostFile string
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a server and one local host, with nothing to set up",
		Long: `Run a server and one host in a single process. It is the same server that a cluster runs, with fsync,
and it keeps its data between starts. Other belfry commands on this machine find it by themselves.`,
		Args: argsAsInUse,
		RunE: func(cmd *cobra.Command, _ []string) error {
			for flag, address := range map[string]*string{"http": &settings.HTTP, "nats": &settings.NATS} {
				if !cmd.Flags().Changed(flag) {
					*address = orAnyPort(*address)
				}
			}
			return runDev(cmd.Context(), printerOf(cmd), settings, hostFile)
		},
	}
	addServerFlags(cmd, &settings)
	cmd.Flags().StringVar(&hostFile, "host-config", "", "the local host's file (default: a host called local that runs scripts)")
	return cmd
}

// orAnyPort picks a free port if the default one is taken, as by another NATS.
func orAnyPort(address string) string {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return "127.0.0.1:0"
	}
	listener.Close()
	return address
}

// hostTimeout bounds the wait for the local host, so that a server which refuses it can still be asked why.
const hostTimeout = 30 * time.Second

func runDev(ctx context.Context, p *display.Printer, settings server.Config, hostFile string) (err error) {
	s, err := server.Start(ctx, settings)
	if err != nil {
		return unlessInterrupted(ctx, err)
	}
	defer s.Stop() //nolint:errcheck // On the usual way out, Wait has returned this error.
	host, err := hostd.Open(hostd.Options{
		Dir: filepath.Join(s.Data, "host"), ConfigPath: hostFile, Config: config.Builtin(), Version: settings.Version,
		MaxOutbox:  config.Size(s.Node.Storage().LocalOutbox()),
		Log:        slog.New(untilDone{settings.Log.Handler(), s.Node.Done()}),
		Connection: hostd.Connection{Servers: s.NATS, Token: s.LocalHostToken(), InProcess: s},
	})
	if err != nil {
		return err
	}
	joinErr := s.JoinLocalHost(ctx, host.ID())

	// The host outlives the engine, so that it is not recorded as having left, and the next start finds it online.
	running, stopServer := context.WithCancel(ctx)
	defer stopServer()
	hostLife, stopHost := context.WithCancel(context.WithoutCancel(ctx))
	hostEnded := make(chan error, 1)
	go func() {
		hostEnded <- host.Run(hostLife)
		stopServer()
	}()
	defer func() {
		stopHost()
		err = errors.Join(err, <-hostEnded)
	}()
	if joinErr != nil {
		return unlessInterrupted(ctx, fmt.Errorf("join the local host: %w", joinErr))
	}
	// On a full disk no host can come online, and the server is still worth asking why.
	if !s.Node.Status().Disk.Full() {
		select {
		case <-host.Ready():
		case <-time.After(hostTimeout):
			settings.Log.Warn("the local host is not online, so nothing runs on it yet")
		case <-running.Done():
			return s.Stop()
		case <-s.Node.Done():
			return s.Stop()
		}
	}
	// Without a home directory, commands can still be given BELFRY_URL.
	devFile, _ := remote.DevFile()
	s.Announce(devFile)
	printDevBanner(p, s, host)
	return s.Wait(running)
}

// untilDone drops the host's log once the server has stopped, as it would only report the lost connection.
type untilDone struct {
	slog.Handler
	done <-chan struct{}
}

func (u untilDone) Enabled(ctx context.Context, level slog.Level) bool {
	select {
	case <-u.done:
		return false
	default:
		return u.Handler.Enabled(ctx, level)
	}
}

func printDevBanner(p *display.Printer, s *server.Server, host *hostd.Daemon) {
	p.Line("Belfry is running, with the local host %q. Ctrl-C stops it.", host.ID())
	t := p.Table()
	t.Field("API", s.URL)
	t.Field("Console", s.SignInOnce())
	t.Field("NATS", s.NATS)
	t.Field("Data", s.Data)
	t.Field("Admin token in", s.TokenFile)
	t.Print()
	flags := ""
	if found, _ := remote.Resolve(remote.Choice{}); found.URL != s.URL {
		flags = " --context " + remote.DevContext
	}
	p.Heading("In another terminal, try:")
	p.Line("  belfry schedule create hello%s --every 10s -- date", flags)
	p.Line("  belfry runs%s", flags)
	p.Line("  belfry logs -f%s", flags)
}
