package runner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/hostd/catalogue"
	"github.com/belfry/belfry/hostd/ledger"
	"github.com/belfry/belfry/hostd/process"
	"github.com/belfry/belfry/hostd/secret"
)

var errSecretsLost = errors.New("cannot be masked, as the host restarted and keeps no secret on its disk")

// takes reports whether a task of the job is given one of its secrets.
func (j *Job) takes(task *catalogue.Task, name events.SecretName) bool {
	return j.Kind == events.WorkScript || slices.Contains(task.Secrets, name)
}

// checkSecrets keeps work from starting without a secret that its step names.
func (j *Job) checkSecrets() error {
	if j.Secrets == nil {
		return nil
	}
	if j.Secrets.Fault != "" {
		return errors.New(j.Secrets.Fault)
	}
	for _, name := range j.Secrets.Names {
		if !slices.ContainsFunc(j.Tasks, func(task *catalogue.Task) bool { return j.takes(task, name) }) {
			return fmt.Errorf("%s %s may not have secret %s; list it under the profile's secrets in the file of host %s", j.Kind, j.Name, name, j.Catalogue.ID)
		}
	}
	return nil
}

// addSecrets gives a process what its env_command prints and, over that, the secrets of its step.
func addSecrets(ctx context.Context, l *launch) error {
	if l.job.Secrets == nil && l.task.EnvCommand == nil && l.job.Launch == nil {
		return nil
	}
	l.secrets = map[string]string{}
	if given := l.job.Secrets; given != nil {
		var values []string
		for _, name := range given.Names {
			value := string(given.Values[name])
			values = append(values, value)
			if l.job.takes(l.task, name) {
				l.secrets[string(name)] = value
			}
		}
		l.mask(values...)
	}
	if l.task.EnvCommand != nil {
		printed, err := l.task.RunEnvCommand(ctx, l.variables, l.spec.Dir)
		if err != nil {
			return err
		}
		values, _ := secret.Choose(printed)
		l.mask(values...)
		maps.Copy(printed, l.secrets)
		l.secrets = printed
	}
	maps.Copy(l.variables, l.secrets)
	l.spec.KeepSecrets = true
	return l.runner.record(ctx, l.member, func(p *ledger.Process) { p.HasSecrets = true })
}

// recoverSecrets takes an adopted process's secrets from the keeper. Its board opens only now, so that no card's text goes unmasked.
func (r *Runner) recoverSecrets(m *member, started process.Event) {
	w := m.run
	if w.job != nil || !m.Process.HasSecrets {
		return
	}
	if len(started.Secrets) == 0 {
		w.secretsLost = true
	}
	w.masker = secret.NewMasker(slices.Concat(w.masker.Values(), started.Secrets))
	if m.Board && m.board == nil {
		_ = r.openBoard(m) // Its directory is gone only if the process is.
	}
}
