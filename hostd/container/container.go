// Package container runs a command through podman or docker.
//
// The engine never learns the command or its variables: it would show them to ps and store them on disk. It starts
// this program as the container's first process, which reads the Command from standard input and starts it. The
// command's output comes back on standard output, and the first process's Reports on standard error, among the
// engine's own messages. When standard input closes, for whatever reason, the container ends.
package container

import (
	"bytes"
	"crypto/sha256"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/belfry/belfry/hostd/config"
)

// This program is mounted twice: as the first process, and on the PATH.
const initPath, binDir = config.ContainerDir + "/init", config.ContainerDir + "/bin"

// initArgument takes the place of the image's CMD.
const initArgument = "container-init"

// Command is what the first process starts. It travels as gob, which keeps bytes that are not UTF-8.
type Command struct {
	Args  []string
	Env   []string // in addition to the image's
	Grace time.Duration
	// Limited says that the container has a memory limit.
	Limited bool
}

// Report is news from the first process. One with no field set says that the command has started.
type Report struct {
	Error       string              `json:"error,omitempty"` // it could not be started
	Status      *syscall.WaitStatus `json:"status,omitempty"`
	OutOfMemory bool                `json:"out_of_memory,omitempty"`
}

const reportPrefix = "belfry-container-report "

// ParseReport separates a line of standard error into the engine's text and a report, either of which may be empty.
func ParseReport(line []byte) (text []byte, report *Report) {
	text, encoded, found := bytes.Cut(line, []byte(reportPrefix))
	if !found || json.Unmarshal(encoded, &report) != nil {
		return line, nil
	}
	return text, report
}

// Name is that of the container for the work with this id.
func Name(id string) string {
	sum := sha256.Sum256([]byte(id))
	return fmt.Sprintf("belfry-%x", sum[:12])
}

// Engine is the podman or docker program.
type Engine struct {
	Path string
	Env  []string
}

// EngineAt gives the engine this process's environment, which says where its storage or its daemon is, less Belfry's
// tokens and what a service manager meant for this process.
func EngineAt(path string) Engine {
	return Engine{path, slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "BELFRY_") || strings.HasPrefix(variable, "NOTIFY_SOCKET=") || strings.HasPrefix(variable, "LISTEN_")
	})}
}

// Name is podman or docker.
func (e Engine) Name() string { return filepath.Base(e.Path) }

// Remove is the command that kills and deletes a container. It succeeds if there is none.
func (e Engine) Remove(name string) []string {
	return []string{e.Path, "rm", "--force", "--volumes", name}
}

// Options describe one container.
type Options struct {
	config.Container
	Name      string
	Labels    []string // KEY=VALUE
	Binary    string   // this program
	Dir       string   // empty for the image's
	User      *syscall.Credential
	MaxMemory int64
}

// Run is the command that runs a container to its end.
func (e Engine) Run(o Options) []string {
	args := []string{
		e.Path, "run", "--rm", "--interactive", "--name=" + o.Name, "--entrypoint=" + initPath, "--init=false", "--no-healthcheck", "--stop-timeout=0",
		"--log-driver=none", // The engine's log would hold output that is not masked.
		"--security-opt=no-new-privileges",
		"--security-opt=label=disable", // Otherwise SELinux refuses every mount that is not relabelled on the host.
	}
	option := func(name, value string) {
		if value != "" {
			args = append(args, "--"+name+"="+value)
		}
	}
	user := o.User
	if user == nil { // Its files must belong to the daemon's user, as those of a process do.
		user = &syscall.Credential{Uid: uint32(os.Geteuid()), Gid: uint32(os.Getegid())}
	}
	option("user", fmt.Sprintf("%d:%d", user.Uid, user.Gid))
	for _, group := range user.Groups {
		option("group-add", strconv.Itoa(int(group)))
	}
	if e.Name() == "podman" {
		option("http-proxy", "false")         // It would copy the daemon's proxy variables, passwords included.
		args = append(args, "--detach-keys=") // It looks for them in the input even with no terminal.
		if os.Geteuid() != 0 {
			option("userns", "keep-id")
		}
	}
	option("pull", o.Pull)
	option("network", o.Network)
	option("workdir", o.Dir)
	if o.CPUs > 0 {
		option("cpus", strconv.FormatFloat(o.CPUs, 'f', 3, 64))
	}
	if o.MaxMemory > 0 {
		option("memory", strconv.FormatInt(o.MaxMemory, 10))
		option("memory-swap", strconv.FormatInt(o.MaxMemory, 10)) // It counts memory too, so this allows no swap.
	}
	for _, label := range o.Labels {
		option("label", label)
	}
	own := []config.Mount{{Source: o.Binary, Target: initPath, ReadOnly: true}, {Source: o.Binary, Target: binDir + "/belfry", ReadOnly: true}}
	mounted := map[string]bool{}
	for _, mount := range slices.Concat(own, o.Mounts) {
		if !mounted[mount.Inside()] {
			mounted[mount.Inside()] = true
			option("mount", bind(mount))
		}
	}
	return append(args, o.Image, initArgument)
}

// bind spells a mount as both engines read it: one record of CSV.
func bind(mount config.Mount) string {
	fields := []string{"type=bind", "source=" + mount.Source, "target=" + mount.Inside()}
	if mount.ReadOnly {
		fields = append(fields, "readonly")
	}
	var record strings.Builder
	_ = csv.NewWriter(&record).WriteAll([][]string{fields}) // A Builder takes every write.
	return strings.TrimSuffix(record.String(), "\n")
}
