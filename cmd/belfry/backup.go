package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/cmd/belfry/internal/when"
	"github.com/belfry/belfry/engine/archive"
	"github.com/belfry/belfry/engine/server"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
)

func init() {
	addCommand(groupAdmin, backupCommand)
	addCommand(groupAdmin, restoreCommand)
}

func backupCommand() *cobra.Command {
	var data string
	var salvage bool
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save the journal and runs' output to a file",
		Long: `Save everything that a running system has recorded, without disturbing it. FILE is replaced only by a whole, verified backup.
A backup holds scripts, inputs and output, and no token. Projects' secrets are in it, encrypted under the cluster secret, which is not.`,
		Example: `  belfry backup belfry.backup
  belfry backup belfry.backup --data /var/lib/belfry    # from a stopped server, as after a lost quorum
  belfry backup saved.backup --data /var/lib/belfry --salvage    # from a damaged journal`,
		Args: argsAsInUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			if salvage {
				return salvageJournal(cmd, args[0], data)
			}
			if data != "" {
				return saveBackup(cmd, args[0], func(w io.Writer) error {
					return server.BackUpStopped(cmd.Context(), w, data, filepath.Dir(args[0]), slog.Default())
				})
			}
			return withSession(cmd, func(s *session) error {
				return saveBackup(cmd, args[0], func(w io.Writer) error {
					download, err := s.api.Backup(s.ctx)
					if err != nil {
						return err
					}
					defer download.Close()
					if _, err := io.Copy(w, download); err != nil {
						return fmt.Errorf("the backup broke off: %w; `belfry doctor` tells whether the journal is damaged", err)
					}
					return nil
				})
			})
		},
	}
	addClientFlags(cmd)
	cmd.Flags().StringVar(&data, "data", "", "read this data directory of a stopped server")
	cmd.Flags().BoolVar(&salvage, "salvage", false, "with --data: save all up to any damage, and export what can be read past it")
	return cmd
}

func salvageJournal(cmd *cobra.Command, file, data string) error {
	if data == "" {
		return errors.New("--salvage reads a stopped server's files; stop the server, and give its directory with --data")
	}
	saved, err := server.Salvage(cmd.Context(), file, data, slog.Default())
	if err != nil && saved.Rest == nil {
		return err
	}
	p := printerOf(cmd)
	return errors.Join(err, p.Result(saved, func() {
		if saved.Damage == "" {
			p.Line("The journal is sound.")
		} else {
			p.Line("Found: %s.", saved.Damage)
		}
		if before := saved.Before; before != nil {
			p.Line("Saved and verified %s: up to commit %d, of %s.", before.File, before.Head.Seq, display.Time(before.At))
		} else {
			p.Line("Nothing before the damage makes a backup, so %s was not written.", file)
		}
		if rest := saved.Rest; rest != nil {
			p.Line("Exported to %s what can be read past that: %d of commits %d to %d.", rest.File, rest.Commits, rest.First, rest.Last)
		}
		if latest := saved.Latest; latest != nil {
			p.Line("Saved and verified %s: the state at commit %d, of %s, without the history before commit %d.",
				latest.File, latest.Head.Seq, display.Time(latest.At), latest.First)
		}
		if newest := cmp.Or(saved.Latest, saved.Before); newest != nil {
			p.Hint("To go on: belfry restore %s --data NEW_DIR. Keep %s, which is unchanged and has the server's secret.", newest.File, data)
		}
	}))
}

func saveBackup(cmd *cobra.Command, file string, fill func(io.Writer) error) error {
	manifest, size, err := journal.SaveBackup(cmd.Context(), file, fill)
	if err != nil {
		return err
	}
	p := printerOf(cmd)
	return p.Result(manifest, func() {
		p.Line("Saved and verified %s (%s): up to commit %d, of %s.", file, humanize.IBytes(uint64(size)), manifest.Head.Seq, display.Time(manifest.At))
		p.Hint("Keep the server's secret too (%s, or the file secret in its data directory): hosts that use TLS know the server by it.", server.SecretVariable)
		if manifest.Secrets {
			p.Line("It holds projects' secrets, which only the server's secret can decrypt.")
		}
	})
}

func restoreCommand() *cobra.Command {
	var data, location string
	var at time.Time
	cmd := &cobra.Command{
		Use:   "restore [FILE]",
		Short: "Put a backup or an archive into an empty data directory",
		Long: `Check a backup, or with --archive an archive, and put it into an empty data directory. A server that starts there loads it, as a
standalone server or as a member of a new cluster whose other members start empty. Firing is then held until an admin releases it.`,
		Example: `  belfry restore belfry.backup --data /var/lib/belfry
  belfry restore --archive s3://backups/belfry --data /var/lib/belfry
  belfry restore --archive file:///mnt/belfry --data /var/lib/belfry --at "yesterday 14:00"`,
		Args: argsAsInUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case (len(args) == 0) == (location == ""):
				return errors.New("give either a backup's file or --archive URL")
			case location != "":
				return restoreArchive(cmd, location, at, data)
			case !at.IsZero():
				return errors.New("--at needs --archive; a backup is restored whole")
			}
			manifest, err := server.StageRestore(cmd.Context(), args[0], data)
			if err != nil {
				return err
			}
			p := printerOf(cmd)
			return p.Result(manifest, func() { printRestored(p, manifest, data, "") })
		},
	}
	addJSONFlag(cmd)
	cmd.Flags().StringVar(&data, "data", defaultData("server"), "the new data directory")
	cmd.Flags().StringVar(&location, "archive", "", "restore from the archive at this `URL`")
	cmd.Flags().Var(when.TimeFlag(&at, when.Past), "at", "with --archive: restore to this instant, and not to the latest")
	return cmd
}

func printRestored(p *display.Printer, manifest journal.Manifest, data, flags string) {
	p.Line("Restored up to commit %d, of %s, into %s.", manifest.Head.Seq, display.Time(manifest.At), data)
	if manifest.Secrets {
		p.Line("It holds projects' secrets. They are unusable until a server has the old secret in %s or %s.", server.SecretVariable, server.PreviousSecretVariable)
	}
	p.Hint("Stop the old servers, then start one there with the old secret in %s: belfry server --data %s%s", server.SecretVariable, data, flags)
	p.Hint("Nothing fires until you have looked at `belfry firing` and run `belfry firing release`.")
}

func restoreArchive(cmd *cobra.Command, location string, at time.Time, data string) error {
	from, err := archive.Open(location, os.Getenv)
	if err != nil {
		return err
	}
	restored, err := server.StageArchive(cmd.Context(), from, at, data)
	if err != nil {
		return err
	}
	p := printerOf(cmd)
	return p.Result(restored, func() {
		next := " --archive " + events.ShellWord(location)
		if !restored.Latest {
			next = " --archive NEW_URL"
		}
		printRestored(p, restored.Manifest, data, next)
		if !restored.Latest {
			p.Line("The archive goes on past that commit, so the restored server needs a new one. This one can still be read with --archive.")
		}
		if restored.Damage != "" {
			p.Line("The state is whole, but the history before commit %d was left out: %s.", restored.First, restored.Damage)
		}
		for _, project := range restored.ChangedSecrets {
			p.Line("The secrets of project %s were changed later, and have their latest values.", project)
		}
		for _, project := range restored.LostSecrets {
			p.Line("The archive no longer has the secrets of project %s; set them again.", project)
		}
	})
}
