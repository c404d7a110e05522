package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/engine/server"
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
	var data string
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Put a backup into an empty data directory",
		Long: `Check a backup and put it into an empty data directory. A server that starts there loads it, as a standalone
server or as a member of a new cluster whose other members start empty. Firing is then held until an admin releases it.`,
		Example: "  belfry restore belfry.backup --data /var/lib/belfry",
		Args:    argsAsInUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			manifest, err := server.StageRestore(cmd.Context(), args[0], data)
			if err != nil {
				return err
			}
			p := printerOf(cmd)
			return p.Result(manifest, func() {
				p.Line("Restored up to commit %d, of %s, into %s.", manifest.Head.Seq, display.Time(manifest.At), data)
				if manifest.Secrets {
					p.Line("It holds projects' secrets. They are unusable until a server has the old secret in %s or %s.", server.SecretVariable, server.PreviousSecretVariable)
				}
				p.Hint("Stop the old servers, then start one there with the old secret in %s: belfry server --data %s", server.SecretVariable, data)
				p.Hint("Nothing fires until you have looked at `belfry firing` and run `belfry firing release`.")
			})
		},
	}
	addJSONFlag(cmd)
	cmd.Flags().StringVar(&data, "data", defaultData("server"), "the new data directory")
	return cmd
}
