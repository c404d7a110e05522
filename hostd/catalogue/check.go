package catalogue

import (
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belfry/belfry/events"
)

// Check returns Faults, and what else would fail if work started now: programs and directories that are missing.
func (c *Catalogue) Check() []error {
	faults := slices.Clone(c.Faults)
	note := func(field string, err error) {
		if err != nil {
			faults = append(faults, c.Place(events.Problemf(events.Invalid, field, "%v", err)))
		}
	}
	for i, dir := range c.Directories {
		_, err := realDirectory(dir)
		note(fmt.Sprintf("directories[%d]", i), err)
	}
	for _, name := range slices.Sorted(maps.Keys(c.profiles)) {
		task, field := c.profiles[name].Tasks[0], "profiles."+string(name)
		if task.Dir != "" {
			_, err := realDirectory(task.Dir)
			note(field+".dir", err)
		}
		c.checkContainer(field, task, note)
		if task.IsCall() || task.Container != nil {
			continue
		}
		relative := strings.Contains(task.Command[0], "/") && !filepath.IsAbs(task.Command[0])
		if relative && task.Dir == "" {
			continue // It depends on where the work runs.
		}
		program, err := task.Program(task.Command[0], task.Dir)
		if err == nil && !relative {
			_, err = exec.LookPath(program)
		}
		note(field+".command[0]", err)
	}
	for _, project := range slices.Sorted(maps.Keys(c.Scripts)) {
		c.checkContainer("scripts."+string(project), c.scripts[scriptKey{project: project}].Tasks[0], note)
	}
	return faults
}
