package main

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set by make install and make dist.
var version string

// buildVersion falls back on what the Go toolchain recorded.
func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" && info.Main.Version != "(devel)" {
		return cmp.Or(info.Main.Version, "dev")
	}
	return cmp.Or(version, "dev")
}

func init() { addCommand(groupAdmin, versionCommand) }

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Show which build this is",
		Args:  argsAsInUse,
		RunE: func(cmd *cobra.Command, _ []string) error {
			build := struct {
				Version  string `json:"version"`
				Go       string `json:"go"`
				Platform string `json:"platform"`
			}{buildVersion(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			out := printerOf(cmd)
			return out.Result(build, func() { out.Line("belfry %s (%s, %s)", build.Version, build.Go, build.Platform) })
		},
	}
	addJSONFlag(cmd)
	return cmd
}
