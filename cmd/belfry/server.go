package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/when"
	"github.com/belfry/belfry/engine/doctor"
	"github.com/belfry/belfry/engine/server"
)

func init() {
	addCommand(groupFleet, serverCommand)
	addCommand(groupAdmin, adminTokenCommand)
}

const (
	defaultHTTP = "127.0.0.1:7420"
	defaultNATS = "127.0.0.1:4222"
)

// defaultData is where a command keeps its data unless told otherwise.
func defaultData(command string) string {
	home, _ := os.UserHomeDir() // Without a home, it is under the working directory.
	return filepath.Join(cmp.Or(os.Getenv("XDG_DATA_HOME"), filepath.Join(home, ".local", "share")), "belfry", command)
}

// addServerFlags adds what dev and server have in common.
func addServerFlags(cmd *cobra.Command, config *server.Config) {
	level := new(slog.LevelVar)
	config.Version = buildVersion()
	config.Log = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
	flags := cmd.Flags()
	flags.StringVar(&config.Dir, "data", defaultData(cmd.Name()), "directory for the journal and all else that is kept")
	flags.StringVar(&config.HTTP, "http", defaultHTTP, "address of the API and the console")
	flags.StringVar(&config.NATS, "nats", defaultNATS, "address for hosts and for subscribers to the event feed")
	flags.StringVar((*string)(&config.TLS.Mode), "tls", string(server.TLSAuto), "auto (on every address that is not loopback), on or off")
	flags.StringVar(&config.TLS.Cert, "tls-cert", "", "your own certificate, in place of a generated one")
	flags.StringVar(&config.TLS.Key, "tls-key", "", "the key of --tls-cert")
	flags.StringSliceVar(&config.TLS.Names, "tls-name", nil, "a name that clients use for this server; it goes into the generated certificate, and the first into join commands")
	flags.StringVar(&config.OIDC, "oidc", "", "`file` that names an OpenID Connect provider, and gives its groups roles")
	flags.StringVar(&config.PublicURL, "public-url", "", "where people reach the console, for links in alerts (default: from --tls-name or the machine's name)")
	flags.StringVar(&config.Archive, "archive", "", "copy the journal continuously to this `URL`: file:///DIR or s3://BUCKET/PREFIX")
	flags.Var(when.DurationFlag(&config.Retain), "retain", "trim records older than this from the disk, such as 90d (default: keep all, or with --archive a recent window)")
	flags.Func("max-disk", "treat the disk as full when --data reaches this `size`, such as 20GiB", func(text string) error {
		size, err := humanize.ParseBytes(text)
		if err != nil || size < 1<<20 || size > math.MaxInt64 {
			return errors.New("write a size of at least 1MiB with its unit, such as 20GiB")
		}
		config.Quota = doctor.Size(size)
		return nil
	})
	flags.TextVar(level, "log-level", level, "`level` of the log: debug, info, warn or error")
}

// unlessInterrupted makes Ctrl-C during a start as quiet as it is later.
func unlessInterrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil //nolint:nilerr // An interrupt is how a server is asked to stop.
	}
	return err
}

func serverCommand() *cobra.Command {
	var config server.Config
	cmd := &cobra.Command{
		Use:   "server",
		Short: "Run a server: alone, as one of a cluster, or on an existing NATS",
		Long: `Run a server. It fires schedules and serves the API and the console; hosts do the work.

Variables:
  BELFRY_ADMIN_TOKEN          the first admin token (default: generated into --data)
  BELFRY_ALLOW_NETWORKS       loopback or link-local ranges that projects' sinks and sources may reach
  BELFRY_CONSOLE_HOSTS        more host names that the console answers to
  BELFRY_CLUSTER_SECRET       shared by all servers; needed with --peers or --nats-url
  BELFRY_DEFAULT_SCHEDULE_TZ  the zone of a cron that names none (default UTC)
  BELFRY_NATS_URL             --nats-url, for an address that holds a password
  BELFRY_OIDC_CLIENT_SECRET   the client secret for --oidc
  BELFRY_WEBHOOK_<NAME>       the address of an alert webhook
  BELFRY_HEARTBEAT_URL        called each minute while schedules can fire`,
		Example: `  belfry server --data /var/lib/belfry --http :7420 --nats :4222
  belfry server --data /var/lib/belfry --name a --http :7420 --nats :4222 \
      --cluster :6222 --peers a.example:6222,b.example:6222,c.example:6222`,
		Args: argsAsInUse,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config.External.URL = cmp.Or(config.External.URL, strings.TrimSpace(os.Getenv("BELFRY_NATS_URL")))
			s, err := server.Start(cmd.Context(), config)
			if err != nil {
				return unlessInterrupted(cmd.Context(), err)
			}
			p := printerOf(cmd)
			p.Line("Belfry server %s is running.", s.Node.Status().Name)
			t := p.Table()
			t.Field("API", s.URL)
			t.Field("Console", s.URL+"/console/")
			t.Field("NATS", s.NATS)
			t.Field("Data", s.Data)
			t.Field("Admin token in", s.TokenFile)
			t.Field("Authority in", s.Authority)
			t.Print()
			return s.Wait(cmd.Context())
		},
	}
	addServerFlags(cmd, &config)
	flags := cmd.Flags()
	flags.StringVar((*string)(&config.Name), "name", "", "this server's name (default: from the machine's)")
	flags.StringSliceVar(&config.Peers, "peers", nil, "the --cluster addresses of all the servers, this one's too")
	flags.StringVar(&config.Cluster, "cluster", "", fmt.Sprintf("address for the other servers (default %s)", server.DefaultClusterAddress))
	flags.StringVar(&config.ClusterAdvertise, "cluster-advertise", "", "where the others reach --cluster, if through NAT or a proxy")
	flags.StringVar(&config.External.URL, "nats-url", "", "run on this existing NATS; several addresses take commas")
	flags.StringVar(&config.External.Credentials, "nats-creds", "", "credentials file for --nats-url")
	flags.StringVar(&config.External.CA, "nats-ca", "", "certificate authority of --nats-url")
	flags.StringVar(&config.External.Cert, "nats-cert", "", "client certificate for --nats-url")
	flags.StringVar(&config.External.Key, "nats-key", "", "the key of --nats-cert")
	flags.IntVar(&config.External.Replicas, "replicas", 0, "replicas of new streams on --nats-url (default 3 on a cluster, else 1)")
	return cmd
}

func adminTokenCommand() *cobra.Command {
	var data string
	cmd := &cobra.Command{
		Use:   "admin-token",
		Short: "Replace the admin token in a server's data directory, and print the new one",
		Long: `Replace a lost or leaked admin token. Run it on the server's machine; the server may be running.
In a cluster, the new token works on that server only: use it to make one for all with belfry token create.`,
		Args: argsAsInUse,
		RunE: func(cmd *cobra.Command, _ []string) error {
			token, err := server.ReplaceAdminToken(data)
			if err == nil {
				printerOf(cmd).Line("%s", token)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&data, "data", defaultData("server"), "the server's data directory")
	return cmd
}
