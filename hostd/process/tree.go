package process

import (
	"bytes"
	"errors"
	"slices"
	"sync"
	"syscall"
	"time"
)

// tree names everything that one command started.
type tree struct {
	session int    // the command's process id
	mark    string // its MarkVariable
	pipe    uint64 // its output pipe
}

// proc is a row of the system's process table. With its start time, an id cannot be mistaken for a later process.
type proc struct {
	pid     int
	started int64
}

type procInfo struct {
	proc
	parent, session int
}

// end sends TERM, waits out the grace period, sends KILL, and returns when no member is left that it may signal.
func (t tree) end(grace time.Duration) {
	deadline := time.Now().Add(grace)
	seen := map[proc]bool{}
	for pause, first := time.Millisecond, true; ; pause, first = min(2*pause, 100*time.Millisecond), false {
		table, err := currentTable()
		members := t.members(table, seen)
		if err != nil {
			members = []proc{{pid: -t.session}} // The process group is all that can be reached.
		}
		signal := syscall.Signal(0) // What starts during the grace period is the command cleaning up.
		if first {
			signal = syscall.SIGTERM
		} else if time.Now().After(deadline) {
			signal = syscall.SIGKILL
		}
		alive := false
		for _, member := range members {
			seen[member] = true
			// One that was gone since the table was read may have forked first, so only a refusal does not count.
			failure := syscall.Kill(member.pid, signal)
			alive = alive || failure == nil || err == nil && errors.Is(failure, syscall.ESRCH)
			if first {
				_ = syscall.Kill(member.pid, syscall.SIGCONT)
			}
		}
		if !alive {
			return
		}
		time.Sleep(pause)
	}
}

// members finds the command's session, the orphans that carry its mark or pipe, those found before, and all below them.
func (t tree) members(table *procTable, seen map[proc]bool) []proc {
	found := slices.Concat(table.bySession[t.session], table.orphansByMark[t.mark], table.orphansByPipe[t.pipe])
	for earlier := range seen {
		if table.alive[earlier] {
			found = append(found, earlier)
		}
	}
	var members []proc
	visited := map[proc]bool{}
	for i := 0; i < len(found); i++ {
		if p := found[i]; !visited[p] {
			visited[p] = true
			members = append(members, p)
			found = append(append(found, table.byParent[p.pid]...), table.bySession[p.pid]...)
		}
	}
	return members
}

// endLeftovers ends what remains of a command whose keeper is gone. The session's id may have been reused since, so
// it counts only if a member still carries the mark.
func endLeftovers(id string, pid int, grace time.Duration) {
	table, _ := currentTable()
	if pid > 0 && slices.ContainsFunc(table.bySession[pid], func(p proc) bool { return markOf(p.pid) == id }) {
		tree{session: pid, mark: id}.end(grace)
	}
}

func markOf(pid int) string {
	for entry := range bytes.SplitSeq(environmentOf(pid), []byte{0}) {
		if mark, ok := bytes.CutPrefix(entry, []byte(MarkVariable+"=")); ok {
			return string(mark)
		}
	}
	return ""
}

type procTable struct {
	begun         time.Time
	alive         map[proc]bool
	byParent      map[int][]proc
	bySession     map[int][]proc
	orphansByMark map[string][]proc
	orphansByPipe map[uint64][]proc
}

var latestTable struct {
	sync.Mutex
	table *procTable
}

// currentTable reads the process table, once for all callers that ask at the same time.
func currentTable() (*procTable, error) {
	asked := time.Now()
	latestTable.Lock()
	defer latestTable.Unlock()
	if table := latestTable.table; table != nil && table.begun.After(asked) {
		return table, nil
	}
	table := &procTable{
		begun: time.Now(), alive: map[proc]bool{}, byParent: map[int][]proc{}, bySession: map[int][]proc{},
		orphansByMark: map[string][]proc{}, orphansByPipe: map[uint64][]proc{},
	}
	rows, err := listProcesses()
	if err != nil {
		return table, err
	}
	adopter := orphanParent()
	for _, row := range rows {
		table.alive[row.proc] = true
		table.byParent[row.parent] = append(table.byParent[row.parent], row.proc)
		table.bySession[row.session] = append(table.bySession[row.session], row.proc)
		if row.parent != adopter {
			continue
		}
		if mark := markOf(row.pid); mark != "" {
			table.orphansByMark[mark] = append(table.orphansByMark[mark], row.proc)
		}
		for _, pipe := range outputPipesOf(row.pid) {
			table.orphansByPipe[pipe] = append(table.orphansByPipe[pipe], row.proc)
		}
	}
	latestTable.table = table
	return table, nil
}
