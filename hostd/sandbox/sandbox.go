// Package sandbox has moved to control.
package sandbox

import "github.com/belfry/belfry/hostd/control"

// Variables is control.LauncherVariables.
var Variables = control.LauncherVariables
