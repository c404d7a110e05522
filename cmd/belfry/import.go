package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/crontab"
	"github.com/belfry/belfry/cmd/belfry/internal/files"
	"github.com/belfry/belfry/cmd/belfry/internal/remote"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/hostd/config"
	"github.com/belfry/belfry/hostd/secret"
	"github.com/belfry/belfry/internal/userfile"
	"github.com/belfry/belfry/internal/words"
)

func init() {
	addCommand(groupWork, func() *cobra.Command {
		return parentCommand(&cobra.Command{Use: "import", Short: "Turn a crontab into project files"}, importCrontabCommand())
	})
}

type importFlags struct {
	files.ImportOptions
	zone, dialect string
	strict        bool
}

func importCrontabCommand() *cobra.Command {
	var f importFlags
	cmd := &cobra.Command{
		Use:   "crontab FILE",
		Short: "Write a schedule and a script for each job of a crontab",
		Long: `Each job keeps its machine, user, zone, environment and directory. Run the import on that machine,
or say what differs with --host, --user, --timezone and --cron. A FILE of - is standard input.`,
		Example: `  crontab -l | belfry import crontab - --out ./jobs --host db1
  belfry import crontab /etc/cron.d/backup --out ./jobs --host db1`,
		Args:              argsAsInUse,
		ValidArgsFunction: completeEach(completeFiles),
		RunE:              func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0]) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.Dir, "out", "jobs", "`directory` to add the files to")
	flags.StringVar((*string)(&f.Host), "host", "", "`id` of the host that runs the jobs (default that of belfry dev, or this machine's name)")
	flags.StringVar(&f.User, "user", "", "the file has no user column, and is this user's (default you)")
	flags.BoolVar(&f.System, "system", false, "the file has a user column, as /etc/crontab does")
	flags.StringVar(&f.zone, "timezone", "", "zone that cron ran in (default this machine's)")
	flags.StringVar(&f.dialect, "cron", "", "which cron ran the file: debian or cronie (default this machine's)")
	flags.StringVar(&f.Prefix, "prefix", "", "start of each schedule's name (default the host)")
	flags.StringVar(&f.EnvDir, "env-dir", "", "`directory` for each job's secrets (default crontab-HOST in your belfry configuration)")
	flags.StringVar(&f.EnvFile, "env-file", "", "add the secrets of all jobs to this one `file` instead")
	flags.BoolVar(&f.Disabled, "disabled", false, "write the schedules with enabled: false")
	flags.BoolVar(&f.Force, "force", false, "replace files of the same name")
	flags.BoolVar(&f.strict, "strict", false, "exit with status 1 if any line was not imported")
	cmd.MarkFlagsMutuallyExclusive("user", "system")
	cmd.MarkFlagsMutuallyExclusive("env-dir", "env-file")
	completeFlag(cmd, "cron", completeWords(string(crontab.Debian), string(crontab.Cronie)))
	addJSONFlag(cmd)
	return cmd
}

// hostHere is the id that this machine most likely has on the server that a push would go to.
func hostHere() events.HostID {
	if server, err := remote.Resolve(remote.Choice{}); err == nil && server.Name == remote.DevContext {
		return config.Builtin().ID
	}
	return crontab.LocalHost()
}

func (f importFlags) run(cmd *cobra.Command, source string) (err error) {
	f.ParseEnv = secret.ParseEnv
	f.Machine, f.Host = crontab.LocalMachine(f.ParseEnv), cmp.Or(f.Host, hostHere())
	f.Zone, f.Dialect = cmp.Or(f.zone, f.Zone), cmp.Or(crontab.Dialect(f.dialect), f.Dialect)
	var data []byte
	if source == "-" {
		source = "stdin"
		data, err = userfile.ReadAll(cmd.InOrStdin())
	} else {
		data, err = userfile.ReadFile(source)
	}
	if err != nil {
		return err
	}
	report, err := files.ImportCrontab(source, data, f.ImportOptions)
	if err != nil {
		return err
	}
	out := printerOf(cmd)
	err = out.Result(report, func() {
		fmt.Fprint(out.Err, report.NotesText())
		if len(report.Jobs) > 0 {
			out.Text("", report.Text())
		}
	})
	switch {
	case len(report.Jobs) == 0:
		return fmt.Errorf("%s has no job that can be imported, so nothing was written", source)
	case f.strict && report.Skipped() > 0:
		return fmt.Errorf("%s could not be imported", words.Count(report.Skipped(), "line"))
	}
	return err
}
