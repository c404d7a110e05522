package catalogue

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Program finds a program on the task's own PATH. A name with a slash stands for itself, counted from dir.
func (t *Task) Program(name, dir string) (string, error) {
	switch {
	case filepath.IsAbs(name):
		return name, checkInterpreter(name)
	case strings.Contains(name, "/"):
		return name, checkInterpreter(dir + "/" + name)
	}
	for _, dir := range filepath.SplitList(t.Variables["PATH"]) {
		path := filepath.Join(dir, name)
		if info, err := os.Stat(path); err == nil && filepath.IsAbs(dir) && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return path, checkInterpreter(path)
		}
	}
	return "", fmt.Errorf("%.200q is not on the PATH (%s); give the program's full path, with each argument as an item of its own", name, t.Variables["PATH"])
}

// checkInterpreter explains a bad #! line, for which the kernel says only that the program does not exist.
func checkInterpreter(path string) error {
	line := firstLine(path)
	command, named := strings.CutPrefix(line, "#!")
	words := strings.Fields(command)
	if len(words) == 0 || strings.Contains(line, "\x00") {
		return nil
	}
	// Some interpreters, such as perl, accept a CR after an option. No shell does, and one reads a file with no #! line.
	tolerant := named && len(words) > 1 && filepath.Base(words[0]) != "env" && !strings.HasSuffix(words[0], "sh")
	switch {
	case strings.HasSuffix(line, "\r") && !tolerant:
		return fmt.Errorf("%s has CRLF line ends, and so cannot be run; convert it with dos2unix", path)
	case strings.HasPrefix(line, "\ufeff#!"):
		return fmt.Errorf("%s has a byte order mark before its #! line; save it without one", path)
	case named && filepath.IsAbs(words[0]):
		if _, err := os.Stat(words[0]); os.IsNotExist(err) {
			return fmt.Errorf("%s needs the interpreter %s, which does not exist", path, words[0])
		}
	}
	return nil
}

// firstLine is empty for a file that cannot be read, which may still be one that can be run.
func firstLine(path string) string {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return ""
	}
	defer f.Close()
	var head [256]byte // As much as Linux reads.
	n, _ := f.ReadAt(head[:], 0)
	line, _, _ := strings.Cut(string(head[:n]), "\n")
	return line
}
