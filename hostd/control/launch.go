package control

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/hostd/catalogue"
	"github.com/belfry/belfry/hostd/config"
	"github.com/belfry/belfry/internal/fsutil"
	"github.com/belfry/belfry/internal/userfile"
)

// What `belfry host` reads from its environment, and so what a launcher is given.
const (
	TokenVariable       = "BELFRY_HOST_TOKEN"
	ServerVariable      = "BELFRY_SERVER"
	CAVariable          = "BELFRY_CA"
	CredentialsVariable = "BELFRY_NATS_CREDS"
)

const (
	stopTimeout    = 15 * time.Second
	connectTimeout = 2 * time.Minute
)

// LauncherVariables is what any launcher is told, beside its inputs.
func LauncherVariables(launch *hostproto.Launch, token, servers, caFile string) map[string]string {
	variables := map[string]string{"BELFRY_SANDBOX": string(launch.Sandbox), "BELFRY_LAUNCH_ID": string(launch.ID), TokenVariable: token, ServerVariable: servers}
	if caFile != "" {
		variables[CAVariable] = caFile
	}
	return variables
}

// Launcher starts sandboxes below Root, each with a copy of the host file Template. They run on this machine and as
// this user, so they are no security boundary.
type Launcher struct {
	Root, Template string
	// Program is the belfry binary.
	Program  string
	Progress io.Writer
}

// Launch replaces any earlier host of the sandbox that this process is the launcher of, and returns once the new one
// is connected. That host outlives the caller.
func (l Launcher) Launch(ctx context.Context) error {
	var inputs events.LaunchInputs
	if json.Unmarshal([]byte(os.Getenv("BELFRY_INPUTS")), &inputs) != nil || inputs.Sandbox.Check() != nil || os.Getenv(TokenVariable) == "" {
		return errors.New("this command is for the server to run: make it a profile's command, and name that profile as a sandbox's launcher")
	}
	dir, err := filepath.Abs(filepath.Join(l.Root, string(inputs.Sandbox)))
	if err != nil {
		return err
	}
	host, err := l.hostFor(inputs, dir)
	if err != nil {
		return err
	}
	file, err := userfile.Encode(host)
	err = cmp.Or(err, os.MkdirAll(dir, 0o700))
	if err != nil {
		return err
	}
	if err := stopEarlier(ctx, filepath.Join(dir, "data")); err != nil {
		return err
	}
	for _, attached := range host.Repos {
		if attached.Clone != config.CloneOnDemand && !catalogue.CheckedOut(attached.Path) {
			fmt.Fprintf(l.Progress, "Cloning %s\n", attached.Name)
			if err := catalogue.Clone(ctx, attached.URL, attached.Path, nil); err != nil {
				return fmt.Errorf("repository %s: %w", attached.Name, err)
			}
		}
	}
	if err := fsutil.WriteFile(filepath.Join(dir, "host.yaml"), file); err != nil {
		return err
	}
	return l.start(ctx, dir)
}

// hostFor gives the sandbox its id, its own directory, and checkouts of its own of the repositories attached to it.
func (l Launcher) hostFor(inputs events.LaunchInputs, dir string) (config.Host, error) {
	template, err := config.Read(l.Template)
	if err != nil {
		return config.Host{}, err
	}
	known := template.Repos
	template.ID, template.Repos, template.Directories = inputs.Sandbox, nil, append(template.Directories, dir)
	for _, name := range inputs.Repos {
		at := slices.IndexFunc(known, func(r config.Repo) bool { return r.Name == name && r.URL != "" })
		if at < 0 || !filepath.IsLocal(string(name)) {
			return config.Host{}, fmt.Errorf("%s has no url for repository %s; add {name: %[2]s, url: ...} under repos", l.Template, name)
		}
		attached := known[at]
		attached.Path = filepath.Join(dir, "repos", string(name))
		template.Repos = append(template.Repos, attached)
	}
	return template.Host, template.Check()
}

// stopEarlier kills a host that has hung. Either way the new one adopts its work.
func stopEarlier(ctx context.Context, data string) error {
	stopping, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	if Host(data).Stop(stopping, Stop{}) == nil {
		return nil
	}
	killing, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	if err := Host(data).Kill(killing); err != nil {
		return fmt.Errorf("the sandbox's earlier host, in %s, does not stop: %w", data, err)
	}
	return nil
}

func (l Launcher) start(ctx context.Context, dir string) error {
	data, logPath := filepath.Join(dir, "data"), filepath.Join(dir, "host.log")
	_ = os.Rename(logPath, logPath+".old")
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	host := exec.Command(l.Program, "host", "--data", data, "--config", filepath.Join(dir, "host.yaml"))
	host.Dir, host.Stdout, host.Stderr, host.SysProcAttr = dir, log, log, &syscall.SysProcAttr{Setsid: true}
	// Without this run's variables, nothing marks the host as part of the run.
	host.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return strings.HasPrefix(name, "BELFRY_") && !slices.Contains([]string{TokenVariable, ServerVariable, CAVariable, CredentialsVariable}, name)
	})
	if err := host.Start(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	go func() {
		_ = host.Wait()
		cancel()
	}()
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if status, err := Host(data).Status(ctx); err == nil && status.Connected {
			fmt.Fprintf(l.Progress, "Sandbox %s is connected: process %d, in %s\n", status.Host, status.PID, dir)
			return nil
		}
	}
	_ = host.Process.Signal(syscall.SIGTERM)
	output, _ := os.ReadFile(logPath)
	return fmt.Errorf("the sandbox's host did not connect. It said:\n%s", output)
}
