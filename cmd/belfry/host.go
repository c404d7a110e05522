package main

import (
	"cmp"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/hostd"
	"github.com/belfry/belfry/hostd/catalogue"
	"github.com/belfry/belfry/hostd/config"
	"github.com/belfry/belfry/hostd/control"
	"github.com/belfry/belfry/internal/words"
)

func init() { addCommand(groupFleet, hostDaemonCommand) }

func defaultHostFile() string {
	dir, _ := os.UserConfigDir() // Without one, it is under the working directory.
	return filepath.Join(dir, "belfry", "host.yaml")
}

func addHostDataFlag(cmd *cobra.Command, dir *string) {
	cmd.Flags().StringVar(dir, "data", control.DefaultDir(), "the host's data directory")
}

func addHostDaemonFlags(cmd *cobra.Command, options *hostd.Options) {
	level := new(slog.LevelVar)
	options.Version = buildVersion()
	options.Log = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
	addHostDataFlag(cmd, &options.Dir)
	flags := cmd.Flags()
	flags.StringVar(&options.ConfigPath, "config", defaultHostFile(), "the host's file")
	flags.StringVar(&options.Connection.Servers, "server", "", "NATS address of the server, or several with commas (default $BELFRY_SERVER, the one joined, or nats://"+defaultNATS+")")
	flags.TextVar(level, "log-level", level, "`level` of the log: debug, info, warn or error")
}

// completeConnection prefers flags to the environment, and that to what joining saved.
func completeConnection(options *hostd.Options) (err error) {
	options.Connection, err = hostd.Joined(options.Dir, hostd.Connection{
		Servers: cmp.Or(options.Connection.Servers, os.Getenv(control.ServerVariable)),
		Token:   os.Getenv(control.TokenVariable), CAFile: os.Getenv(control.CAVariable), Credentials: os.Getenv(control.CredentialsVariable),
	})
	options.Connection.Servers = cmp.Or(options.Connection.Servers, "nats://"+defaultNATS)
	return err
}

func runHostDaemon(cmd *cobra.Command, options hostd.Options) error {
	daemon, err := hostd.Open(options)
	if err != nil {
		return err
	}
	reloads := make(chan os.Signal, 1)
	signal.Notify(reloads, syscall.SIGHUP)
	go func() {
		for range reloads {
			daemon.Reload()
		}
	}()
	options.Log.Info("host "+string(daemon.ID())+" has started", "server", options.Connection.PublicServers(), "config", options.ConfigPath, "data", options.Dir)
	return daemon.Run(cmd.Context())
}

func hostDaemonCommand() *cobra.Command {
	var options hostd.Options
	cmd := &cobra.Command{
		Use:   "host",
		Short: "Run work on this machine",
		Long: `Run the daemon that does work on this machine. It starts only what the host's file offers, takes up
changes to that file by itself, and fires the host's own schedules whether or not a server is in reach.
Stopping it leaves running work alive, and the next start adopts it.

Variables:
  BELFRY_HOST_TOKEN  the join token, unless belfry host join has saved one
  BELFRY_SERVER      --server
  BELFRY_CA          the server's certificate authority, if it has its own
  BELFRY_NATS_CREDS  a credentials file, for a NATS cluster that Belfry does not run
  TZ                 the local time of host schedules

To manage the fleet from anywhere, see belfry hosts.`,
		Example: "  belfry host --data /var/lib/belfry-host --config /etc/belfry/host.yaml --server nats://a.example:4222,nats://b.example:4222",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := completeConnection(&options); err != nil {
				return err
			}
			return runHostDaemon(cmd, options)
		},
	}
	addHostDaemonFlags(cmd, &options)
	return parentCommand(cmd, joinThisHostCommand(), checkHostFileCommand(), hostDaemonStatusCommand(), stopHostDaemonCommand(), launchSandboxHostCommand())
}

func joinThisHostCommand() *cobra.Command {
	var options hostd.Options
	var id string
	var noStart bool
	cmd := &cobra.Command{
		Use:   "join",
		Short: "Save a join token, write a starter file, and run the daemon",
		Long: `Make this machine a host. belfry hosts join ID, run by an admin, prints the command to paste here.
The token and the address are saved in --data, so that belfry host needs neither from then on.`,
		Example: "  BELFRY_HOST_TOKEN=bf_... belfry host join --id db1 --server nats://belfry.example:4222",
		Args:    argsAsInUse,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := completeConnection(&options); err != nil {
				return err
			}
			wroteStarter, err := hostd.Join(options, events.HostID(id))
			if err != nil {
				return err
			}
			p := printerOf(cmd)
			if wroteStarter {
				p.Line("Wrote %s. Add what this host may run there; changes apply when you save.", options.ConfigPath)
			}
			again := "belfry host"
			for _, name := range []string{"data", "config"} {
				if flag := cmd.Flag(name); flag.Changed {
					again += " --" + name + " " + flag.Value.String()
				}
			}
			p.Line("Saved the token. From now on, start the daemon with: %s", again)
			if noStart {
				return nil
			}
			return runHostDaemon(cmd, options)
		},
	}
	addHostDaemonFlags(cmd, &options)
	cmd.Flags().StringVar(&id, "id", "", "the id that the token was made for")
	cmd.Flags().BoolVar(&noStart, "no-start", false, "only save, for a service manager to start the daemon")
	return cmd
}

func checkHostFileCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check [FILE]",
		Short: "Check a host's file, its env files and its programs",
		Args:  argsAsInUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := config.Load(append(args, defaultHostFile())[0])
			if err != nil {
				return err
			}
			host, p := catalogue.New(file, nil), printerOf(cmd)
			faults, offer := host.Check(), host.Offer(buildVersion())
			for _, fault := range faults {
				p.Note("%v", fault)
			}
			cautions := host.Cautions
			if len(file.Projects) == 0 {
				cautions = append(cautions, host.Unassigned()...)
			}
			for _, caution := range cautions {
				p.Note("Warning: %v", caution)
			}
			if len(faults) > 0 {
				return exitStatus(1)
			}
			return p.Result(offer, func() {
				p.Line("The file is good. Host %s offers %s and %s, with %s.", file.ID,
					words.Count(len(offer.Profiles), "profile"), words.Count(len(offer.Crews), "crew"), words.Count(offer.MaxWorkers, "worker"))
			})
		},
	}
	addJSONFlag(cmd)
	return cmd
}

func hostDaemonStatusCommand() *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show how the daemon on this machine is doing",
		Args:  argsAsInUse,
		RunE: func(cmd *cobra.Command, _ []string) error {
			status, err := control.Host(dir).Status(cmd.Context())
			if err != nil {
				return err
			}
			p := printerOf(cmd)
			return p.Result(status, func() {
				t := p.Table()
				t.Field("Host", status.Host)
				t.Field("Process", status.PID)
				t.Field("Server", cmp.Or(status.Trouble, "connected"))
				t.Field("Busy", words.Count(status.Workers, "worker")+" of "+strconv.Itoa(status.MaxWorkers))
				t.Field("Schedules", strconv.Itoa(status.Schedules))
				t.Field("Unsent", words.Count(status.UnsentReports, "report")+", "+humanize.IBytes(uint64(status.UnsentBytes))+" of output")
				for _, fault := range status.Faults {
					t.Field("Fault", fault)
				}
				t.Print()
			})
		},
	}
	addHostDataFlag(cmd, &dir)
	addJSONFlag(cmd)
	return cmd
}

func stopHostDaemonCommand() *cobra.Command {
	var dir string
	var how control.Stop
	cmd := &cobra.Command{
		Use:   "stop",
		Short: "Stop the daemon on this machine",
		Long:  "Stop the daemon, as SIGTERM does. Running commands go on, for the next daemon to adopt, unless --work is given.",
		Args:  argsAsInUse,
		RunE:  func(cmd *cobra.Command, _ []string) error { return control.Host(dir).Stop(cmd.Context(), how) },
	}
	addHostDataFlag(cmd, &dir)
	cmd.Flags().BoolVar(&how.Work, "work", false, "cancel all running work too")
	return cmd
}

func launchSandboxHostCommand() *cobra.Command {
	var launcher control.Launcher
	cmd := &cobra.Command{
		Use:   "launch TEMPLATE",
		Short: "The built-in sandbox launcher, for use as a profile's command",
		Long: `Start a sandbox's host in its own directory below --root, with a copy of the host file TEMPLATE
and clones of the sandbox's repositories. The server runs this, through a profile.`,
		Example: "  profiles:\n    launch: {command: [belfry, host, launch, /etc/belfry/sandbox.yaml, --root, /srv/sandboxes]}",
		Args:    argsAsInUse,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			launcher.Template, launcher.Progress = args[0], cmd.OutOrStdout()
			launcher.Program, err = os.Executable()
			if err != nil {
				return err
			}
			return launcher.Launch(cmd.Context())
		},
	}
	cmd.Flags().StringVar(&launcher.Root, "root", defaultData("sandboxes"), "where sandboxes' directories go")
	return cmd
}
