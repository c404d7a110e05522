package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/cmd/belfry/internal/remote"
	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/userfile"
)

func init() { addCommand(groupAdmin, secretCommand) }

func secretCommand() *cobra.Command {
	list := pageOf(op.ListSecrets)
	complete := completeList(list, func(s wire.Secret) (string, string) { return string(s.Name), "" })
	return parentCommand(&cobra.Command{
		Use: "secret", Aliases: []string{"secrets"}, Short: "Set, list and delete a project's secrets",
		Example: `  belfry secret set API_TOKEN    # asks for the value
  belfry secret set DEPLOY_KEY < key.pem`,
	},
		secretSetCommand(complete),
		listCommand(listOf("List secrets, without their values"), pages(list), printSecrets, try("This project has no secrets.", "secret set NAME")),
		deleteCommand("delete NAME...", "Delete secrets, and erase their values", complete, "Deleted secret", func(s *session, name events.SecretName) error {
			return s.api.DeleteSecret(s.ctx, s.project, name)
		}))
}

func printSecrets(p *display.Printer, secrets []wire.Secret) {
	table := p.Table("NAME", "UPDATED", "BY")
	for _, secret := range secrets {
		table.Row(secret.Name, secret.UpdatedAt, secret.UpdatedBy)
	}
	table.Print()
	for _, secret := range secrets {
		if secret.Problem != "" {
			p.Line("Unusable: %s.", secret.Problem)
		}
	}
}

// secretSet is the JSON of the command that sets one.
type secretSet struct {
	Name events.SecretName `json:"name"`
}

func secretSetCommand(complete cobra.CompletionFunc) *cobra.Command {
	cmd := actionCommand("set NAME", "Create or replace a secret, from standard input", complete, func(s *session, name events.SecretName) (secretSet, error) {
		if err := events.Within("name", name.Check()); err != nil {
			return secretSet{}, err
		}
		value, err := readSecret(s, name)
		if err == nil {
			err = s.api.SetSecret(s.ctx, s.project, name, value)
		}
		return secretSet{name}, err
	}, func(s *session, set secretSet) {
		s.Line("Set secret %s.", set.Name)
		s.Hint("A step gets it as a variable with secrets: [%s], and a schedule or run with --secret %[1]s.", set.Name)
	})
	cmd.Long = `Create or replace a secret. Nothing shows its value again.

The value is read from standard input, so that no shell history or process list has it. On a terminal, it is asked for.
A value of one line loses its line end.`
	// The usual errors would repeat an argument that may be the value.
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) > 1 || len(args) == 1 && strings.Contains(args[0], "=") {
			return errors.New("the value comes on standard input, not as an argument: belfry secret set NAME < FILE")
		}
		return argsAsInUse(cmd, args)
	}
	return cmd
}

func readSecret(s *session, name events.SecretName) (events.SecretValue, error) {
	// UTF-16 with CRLF can take four bytes for each one that is kept.
	const mostRead = 4*events.MaxSecretBytes + 8
	typed, err := remote.ReadHidden(s.ctx, fmt.Sprintf("Value of %s: ", name), func() ([]byte, error) {
		return io.ReadAll(io.LimitReader(os.Stdin, mostRead))
	})
	if err == nil && len(typed) == mostRead {
		err = fmt.Errorf("the value is over the limit of %d KiB", events.MaxSecretBytes>>10)
	}
	if err == nil {
		typed, err = userfile.Text("the value", typed)
	}
	return events.SecretText(string(typed)), err
}
