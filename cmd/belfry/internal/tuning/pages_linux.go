package tuning

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// unmapStartUp lets go of the program's own pages, most of which only start-up has read. They stay
// in the kernel's cache, first in line to be reclaimed, and those that are needed come back.
func unmapStartUp() {
	program, _ := os.Executable()
	mappings, _ := os.ReadFile("/proc/self/smaps") // Without it, the pages just stay.
	var from, to uintptr
	ours := false
	for line := range strings.Lines(string(mappings)) {
		switch fields := strings.Fields(line); {
		case !strings.HasSuffix(fields[0], ":"):
			_, err := fmt.Sscanf(fields[0], "%x-%x", &from, &to)
			ours = err == nil && !strings.Contains(fields[1], "w") && strings.HasSuffix(line, " "+program+"\n")
		// A mapping that the loader or a debugger has written to could not be read back from the file.
		case fields[0] == "Anonymous:", fields[0] == "Swap:":
			ours = ours && fields[1] == "0"
		case fields[0] == "VmFlags:" && ours:
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, from, to-from, unix.MADV_DONTNEED)
		}
	}
}
