package tuning

// unmapStartUp is needless on macOS, which does not charge a process for its program's pages.
func unmapStartUp() {}
