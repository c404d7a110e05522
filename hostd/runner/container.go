package runner

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belfry/belfry/hostd/catalogue"
	"github.com/belfry/belfry/hostd/config"
	"github.com/belfry/belfry/hostd/container"
	"github.com/belfry/belfry/hostd/control"
	"github.com/belfry/belfry/hostd/process"
)

// shortScratch is a second place for a worker's socket, since an address holds only about 100 bytes.
const shortScratch = config.ContainerDir + "/work"

// wrapInContainer replaces the process with the engine's client. Paths are the same inside as outside, so variables
// and git's links hold as they are.
func wrapInContainer(_ context.Context, l *launch) error {
	if l.task.Container == nil {
		return nil
	}
	host, spec := l.job.Catalogue, l.spec
	engine, binary, err := host.Engine()
	if err != nil {
		return err
	}
	options := container.Options{
		Container: *l.task.Container, Name: container.Name(spec.ID), Binary: binary, Dir: spec.Dir, User: spec.User, MaxMemory: spec.MaxMemory,
		Labels: []string{"belfry.host=" + string(host.ID), "belfry.run=" + string(l.job.Work.Run)},
	}
	variables := host.ContainerVariables(l.task, l.variables)
	variables[process.MarkVariable] = spec.ID
	if cmp.Or(l.job.Dir, l.task.Dir) == "" && l.job.Checkout == nil && l.repo == nil && (spec.Dir == l.task.Account.Home || spec.Dir == "/") {
		options.Dir = "" // A home is only the default of a process, and stays outside.
		delete(variables, "PWD")
	}
	root := filepath.Clean(l.files.root())
	options.Mounts = slices.Concat(options.Mounts, []config.Mount{{Source: root, ReadOnly: true}})
	if variables[control.WorkerVariable] == l.files.socket() {
		options.Mounts = append(options.Mounts, config.Mount{Source: root, Target: shortScratch, ReadOnly: true})
		variables[control.WorkerVariable] = filepath.Join(shortScratch, filepath.Base(l.files.socket()))
	}
	for _, file := range l.readOnly {
		options.Mounts = append(options.Mounts, config.Mount{Source: file, ReadOnly: true})
	}
	writable := append([]string{string(l.files), options.Dir}, l.mounts...)
	if checkout := l.job.Checkout; checkout != nil && checkout.Checkout != config.CheckoutWorktree {
		writable = append(writable, checkout.Path, repositoryOf(checkout.Path))
	}
	for _, dir := range writable {
		if dir != "" {
			options.Mounts = append(options.Mounts, config.Mount{Source: filepath.Clean(dir)})
		}
	}

	spec.Container = &container.Command{Args: spec.Args, Env: catalogue.Environment(variables), Grace: spec.Grace, Limited: spec.MaxMemory > 0}
	spec.Path, spec.Args, spec.Dir, spec.User, spec.MaxMemory = engine.Path, engine.Run(options), "/", nil, 0
	// The client gets none of the job's variables: DOCKER_HOST or LD_PRELOAD among them would steer it.
	l.variables = map[string]string{}
	for _, variable := range engine.Env {
		name, value, _ := strings.Cut(variable, "=")
		l.variables[name] = value
	}
	return nil
}

// repositoryOf is the git directory that a linked worktree belongs to, or empty for any other checkout. A job can
// write the link, so it counts only if the repository links back.
func repositoryOf(checkout string) string {
	follow := func(file, prefix string) string {
		if info, err := os.Lstat(file); err != nil || !info.Mode().IsRegular() || info.Size() > 4<<10 {
			return ""
		}
		text, _ := os.ReadFile(file)
		target := strings.TrimSpace(strings.TrimPrefix(string(text), prefix))
		if !filepath.IsAbs(target) {
			target = filepath.Join(filepath.Dir(file), target)
		}
		real, _ := filepath.EvalSymlinks(target)
		return real
	}
	checkout, _ = filepath.EvalSymlinks(checkout)
	link := filepath.Join(checkout, ".git")
	own := follow(link, "gitdir:")
	repository := filepath.Dir(filepath.Dir(own))
	if _, err := os.Stat(filepath.Join(repository, "objects")); own == "" || err != nil || follow(filepath.Join(own, "gitdir"), "") != link {
		return ""
	}
	return repository
}
