package catalogue

import (
	"context"
	"fmt"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// lookupTimeout bounds the wait for a directory service.
const lookupTimeout = 10 * time.Second

// Account is who a process runs as. The zero value is the daemon's user.
type Account struct {
	Credential *syscall.Credential
	Home       string
}

// LookupUser finds a user by name or id. Without cgo, os/user reads only /etc/passwd on Linux, so getent answers for
// LDAP, SSSD and the like.
func LookupUser(name string) (*user.User, error) {
	if local, err := user.Lookup(name); err == nil {
		return local, nil
	}
	if local, err := user.LookupId(name); err == nil {
		return local, nil
	}
	entry, _ := query("getent", "passwd", "--", name)
	fields := strings.Split(entry, ":")
	if len(fields) < 7 {
		return nil, fmt.Errorf("there is no user %q on this machine; create it", name)
	}
	return &user.User{Username: fields[0], Uid: fields[2], Gid: fields[3], HomeDir: fields[5]}, nil
}

func query(program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	output, err := exec.CommandContext(ctx, program, args...).Output()
	return string(output), err
}

// login is what the machine says of one user.
type login struct {
	name, home string
	credential syscall.Credential
	err        error
}

func lookupLogin(name string) login {
	account, err := LookupUser(name)
	if err != nil {
		return login{err: err}
	}
	// A local user too may have groups in a directory service.
	groups, err := query("id", "-G", "--", account.Username)
	if err != nil {
		return login{err: fmt.Errorf("cannot list the groups of %s: %w", name, err)}
	}
	var ids []uint32
	for _, text := range append([]string{account.Uid, account.Gid}, strings.Fields(groups)...) {
		id, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return login{err: fmt.Errorf("user %s has the id %q, which is not a number", name, text)}
		}
		ids = append(ids, uint32(id))
	}
	return login{name: account.Username, home: account.HomeDir, credential: syscall.Credential{Uid: ids[0], Gid: ids[1], Groups: ids[2:]}}
}
