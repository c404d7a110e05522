package catalogue

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/belfry/belfry/hostd/container"
)

// Engine finds the container engine, and the file of this program that containers start with.
func (c *Catalogue) Engine() (engine container.Engine, binary string, err error) {
	path, err := exec.LookPath(c.ContainerEngine)
	if err != nil {
		return engine, "", fmt.Errorf("%s is not installed, or not on the daemon's PATH; install it, or set container_engine to podman, docker or the path of either", c.ContainerEngine)
	}
	binary, err = container.Binary()
	return container.EngineAt(path), binary, err
}

// ContainerVariables leaves out of a task's variables those that describe this machine, such as PATH and HOME, unless
// they were asked for. The image has its own.
func (c *Catalogue) ContainerVariables(task *Task, variables map[string]string) map[string]string {
	ofAccount := map[string]string{}
	if named := c.logins[task.User]; task.User != "" {
		ofAccount = map[string]string{"HOME": named.home, "USER": named.name, "LOGNAME": named.name}
	} else if os.Getenv("HOME") == "" {
		ofAccount = map[string]string{"HOME": task.Account.Home, "USER": task.Variables["USER"], "LOGNAME": task.Variables["LOGNAME"]}
	}
	variables = maps.Clone(variables)
	maps.DeleteFunc(variables, func(name, value string) bool {
		_, inEnv := task.Env[name]
		_, inFile := c.envFiles[task.EnvFile].variables[name]
		asked := inEnv || inFile || slices.Contains(task.PassEnv, name)
		ofMachine := name != "TZ" && (slices.Contains(inherited, name) || strings.HasPrefix(name, "LC_"))
		return ofMachine && !asked && (value == os.Getenv(name) || value == ofAccount[name] || value == fallbackPath)
	})
	return variables
}

// checkContainer tells note what would keep a task's container from starting, short of asking the engine.
func (c *Catalogue) checkContainer(field string, task *Task, note func(field string, err error)) {
	if task.Container == nil {
		return
	}
	_, _, err := c.Engine()
	note(field+".container", err)
	for i, mount := range task.Container.Mounts {
		_, err := os.Stat(mount.Source)
		note(fmt.Sprintf("%s.container.mounts[%d]", field, i), err)
	}
}
