package config

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Container says in what a process runs.
type Container struct {
	Image   string  `json:"image" doc:"Its ENTRYPOINT and CMD are not used."`
	Pull    string  `json:"pull,omitempty" enum:"missing,always,never" doc:"When to pull the image; by default if it is missing."`
	Mounts  []Mount `json:"mounts,omitempty" doc:"Each is SOURCE, SOURCE:TARGET, or either with :ro or :rw."`
	Network string  `json:"network,omitempty" doc:"none, host or a network's name; by default the engine's own."`
	CPUs    float64 `json:"cpus,omitempty" doc:"How many cores' worth of time it may use."`
}

// Mount is a file or directory of the host that a container sees.
type Mount struct {
	Source, Target string // with no Target, it is at Source inside too
	ReadOnly       bool
}

// UnmarshalText reads SOURCE[:TARGET][:ro|:rw].
func (m *Mount) UnmarshalText(text []byte) error {
	parts := strings.Split(strings.TrimSpace(string(text)), ":")
	if mode := strings.ToLower(parts[len(parts)-1]); len(parts) > 1 && (mode == "ro" || mode == "rw") {
		parts, m.ReadOnly = parts[:len(parts)-1], mode == "ro"
	}
	if len(parts) > 2 || parts[0] == "" || len(parts) == 2 && !path.IsAbs(parts[1]) {
		return fmt.Errorf("%q is not a mount; write it like /srv/cache or /srv/data:/data:ro", text)
	}
	m.Source = parts[0]
	if len(parts) == 2 {
		m.Target = path.Clean(parts[1])
	}
	return nil
}

// Inside is where the container sees it.
func (m Mount) Inside() string { return cmp.Or(m.Target, m.Source) }

// ContainerDir is where Belfry's own files are in a container.
const ContainerDir = "/.belfry"

// engineName is an image or a network. It cannot be taken for an option.
var engineName = regexp.MustCompile(`^[A-Za-z0-9][!-~]*$`)

// minContainerMemory leaves room for a command beside the container's first process.
const minContainerMemory = 64 << 20

func (c *Container) check() error {
	switch {
	case c == nil:
		return nil
	case !engineName.MatchString(c.Image):
		return invalid("image", "%q is not an image", c.Image).Try("write it like docker.io/library/python:3.13")
	case c.Network != "" && !engineName.MatchString(c.Network):
		return invalid("network", "%q is not a network", c.Network).Try("use none, host or a network's name")
	case !slices.Contains([]string{"", "missing", "always", "never"}, c.Pull):
		return invalid("pull", "%q is not a known value", c.Pull).Try("use missing, always or never")
	}
	taken := map[string]bool{}
	return cmp.Or(between("cpus", cmp.Or(c.CPUs, 1), 0.01, 4096), eachItem("mounts", c.Mounts, func(m Mount) error {
		switch inside := m.Inside(); {
		case inside == "/" || strings.HasPrefix(inside+"/", ContainerDir+"/"):
			return invalid("", "nothing can be mounted at %s", inside).Try("give another target, like %s:/host", m.Source)
		case taken[inside]:
			return invalid("", "%s is the target of an earlier mount", inside).Try("remove one")
		}
		taken[m.Inside()] = true
		return required("", m.Source)
	}))
}

func checkEngine(engine string) error {
	if name := filepath.Base(engine); name != "podman" && name != "docker" {
		return invalid("container_engine", "%q is not a known engine", engine).Try("use podman or docker, or the path of either")
	}
	return nil
}
